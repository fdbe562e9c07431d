"""check-then-act: a deque is emptied between the test and the pop."""

import asyncio
import collections

jobs = collections.deque(["only"])


async def work():
    while jobs:  # first
        await asyncio.sleep(0)
        jobs.popleft()  # other, then


async def main():
    outcomes = await asyncio.gather(work(), work(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
