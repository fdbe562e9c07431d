"""lost-update: the value comes back as the result of a child task."""

import asyncio


class Stock:
    level = 5

    async def count(self):
        await asyncio.sleep(0)
        return self.level  # first

    async def sell(self):
        [level] = await asyncio.gather(self.count())
        self.level = level - 1  # other, then


async def main():
    stock = Stock()
    await asyncio.gather(stock.sell(), stock.sell())
    print("CLEAN" if stock.level == 3 else "SYMPTOM")


asyncio.run(main())
