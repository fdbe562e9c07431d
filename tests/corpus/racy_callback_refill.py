"""lost-update: a loop callback adds tokens while a task holds the old count."""

import asyncio

bucket = {"tokens": 1}


def refill():
    bucket["tokens"] += 10  # other


async def main():
    asyncio.get_running_loop().call_soon(refill)
    tokens = bucket["tokens"]  # first
    await asyncio.sleep(0)
    bucket["tokens"] = tokens - 1  # then
    print("SYMPTOM" if bucket["tokens"] != 10 else "CLEAN")


asyncio.run(main())
