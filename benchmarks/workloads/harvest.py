"""One task starts 1,500 children for each unit of scale, awaits each in turn, and writes back what they have read."""

import asyncio


class Shop:
    def __init__(self, size: int) -> None:
        self.stock = dict.fromkeys(range(size), 0)

    async def fetch(self, key: int) -> int:
        return self.stock[key]

    async def restock(self, keys: range) -> None:
        tasks = {key: asyncio.create_task(self.fetch(key)) for key in keys}
        counts = {}
        for key, task in tasks.items():
            counts[key] = await task
        await asyncio.sleep(0)
        for key, count in counts.items():
            self.stock[key] = count + 1


async def main(scale: float) -> None:
    shop = Shop(int(1500 * scale))
    await shop.restock(range(len(shop.stock)))
    await asyncio.gather(shop.restock(range(2)), shop.restock(range(2)))  # the one race
