"""The pop comes before the await."""

import asyncio
import collections

jobs = collections.deque(["only"])


async def work():
    while jobs:
        jobs.popleft()
        await asyncio.sleep(0)


async def main():
    outcomes = await asyncio.gather(work(), work(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
