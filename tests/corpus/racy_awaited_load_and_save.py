"""lost-update: the read and the write are in two awaited calls."""

import asyncio

rows = {"stock": 5}


async def load(key):
    value = rows[key]  # first
    await asyncio.sleep(0)
    return value


async def save(key, value):
    await asyncio.sleep(0)
    rows[key] = value  # other, then


async def sell():
    await save("stock", await load("stock") - 1)


async def main():
    await asyncio.gather(sell(), sell())
    print("SYMPTOM" if rows["stock"] != 3 else "CLEAN")


asyncio.run(main())
