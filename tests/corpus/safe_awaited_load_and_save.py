"""The writers take turns."""

import asyncio

rows = {"stock": 5}


async def load(key):
    value = rows[key]
    await asyncio.sleep(0)
    return value


async def save(key, value):
    await asyncio.sleep(0)
    rows[key] = value


async def sell():
    await save("stock", await load("stock") - 1)


async def main():
    await asyncio.create_task(sell())
    await asyncio.create_task(sell())
    print("SYMPTOM" if rows["stock"] != 3 else "CLEAN")


asyncio.run(main())
