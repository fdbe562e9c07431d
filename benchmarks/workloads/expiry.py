"""One task stores 2,000 new keys for each unit of scale, and a loop callback takes each away."""

import asyncio


class Cache:
    def __init__(self) -> None:
        self.entries: dict[int, int] = {}
        self.hits = 0

    async def fill(self, keys: range) -> None:
        for key in keys:
            self.entries[key] = key
            asyncio.get_running_loop().call_soon(self.entries.pop, key)
            await asyncio.sleep(0)

    async def count(self) -> None:
        hits = self.hits
        await asyncio.sleep(0)
        self.hits = hits + 1


async def main(scale: float) -> None:
    cache = Cache()
    await cache.fill(range(int(2000 * scale)))
    await asyncio.gather(cache.count(), cache.count())  # the one race
