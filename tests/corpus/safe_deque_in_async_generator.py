"""The generator iterates a tuple."""

import asyncio
import collections

history = collections.deque("abc")


async def replay():
    for entry in tuple(history):
        yield entry


async def follow():
    async for _ in replay():
        await asyncio.sleep(0)


async def turn():
    history.rotate()


async def main():
    outcomes = await asyncio.gather(follow(), turn(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
