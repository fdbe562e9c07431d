"""mutated-during-iteration: a deque rotates while a generator's consumer awaits."""

import asyncio
import collections

history = collections.deque("abc")


async def replay():
    for entry in history:  # first, then
        yield entry


async def follow():
    async for _ in replay():
        await asyncio.sleep(0)


async def turn():
    history.rotate()  # other


async def main():
    outcomes = await asyncio.gather(follow(), turn(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
