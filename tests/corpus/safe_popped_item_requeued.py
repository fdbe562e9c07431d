"""A popped job is the task's own, so putting it back loses nothing."""

import asyncio

jobs = [0, 0, 0]


async def attempt():
    tries = jobs.pop(0)
    await asyncio.sleep(0)
    jobs.append(tries + 1)


async def main():
    await asyncio.gather(attempt(), attempt(), attempt())
    print("SYMPTOM" if jobs != [1, 1, 1] else "CLEAN")


asyncio.run(main())
