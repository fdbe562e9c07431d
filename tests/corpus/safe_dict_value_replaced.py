"""Replacing a value does not disturb an iteration."""

import asyncio

prices = {"tea": 1, "jam": 2}


async def publish():
    return [await asyncio.sleep(0, price) for _, price in prices.items()]


async def reprice():
    prices["jam"] = 3


async def main():
    published, _ = await asyncio.gather(publish(), reprice())
    print("SYMPTOM" if published != [1, 3] else "CLEAN")


asyncio.run(main())
