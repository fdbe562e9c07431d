"""The count is read after the await."""

import asyncio

bucket = {"tokens": 1}


def refill():
    bucket["tokens"] += 10


async def main():
    asyncio.get_running_loop().call_soon(refill)
    await asyncio.sleep(0)
    tokens = bucket["tokens"]
    bucket["tokens"] = tokens - 1
    print("SYMPTOM" if bucket["tokens"] != 10 else "CLEAN")


asyncio.run(main())
