"""`pop` has a default."""

import asyncio

inflight = {}


async def call(number):
    inflight[number] = "sent"
    await asyncio.sleep(0)
    inflight.pop(number, None)


async def disconnect():
    inflight.clear()


async def main():
    outcomes = await asyncio.gather(call(1), disconnect(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
