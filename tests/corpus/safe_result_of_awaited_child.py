"""The child's result is not what the write depends on."""

import asyncio


class Stock:
    level = 5

    async def count(self):
        await asyncio.sleep(0)
        return self.level

    async def sell(self):
        await asyncio.gather(self.count())
        self.level -= 1


async def main():
    stock = Stock()
    await asyncio.gather(stock.sell(), stock.sell())
    print("CLEAN" if stock.level == 3 else "SYMPTOM")


asyncio.run(main())
