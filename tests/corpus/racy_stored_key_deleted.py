"""clobbered-write: a stored key is cleared before its owner deletes it."""

import asyncio

inflight = {}


async def call(number):
    inflight[number] = "sent"  # first
    await asyncio.sleep(0)
    del inflight[number]  # then


async def disconnect():
    inflight.clear()  # other


async def main():
    outcomes = await asyncio.gather(call(1), disconnect(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
