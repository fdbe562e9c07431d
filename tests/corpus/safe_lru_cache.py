"""The cache is checked again after the load, and evicts within one step."""

import asyncio
import collections


class Cache:
    def __init__(self):
        self.entries = collections.OrderedDict()

    async def get(self, key):
        if key not in self.entries:
            value = await asyncio.sleep(0, key.upper())
            if key not in self.entries:
                self.entries[key] = value
        self.entries.move_to_end(key)
        while len(self.entries) > 2:
            self.entries.popitem(last=False)
        return self.entries[key]


async def main():
    cache = Cache()
    print("SYMPTOM" if await asyncio.gather(*map(cache.get, "aabcab")) != list("AABCAB") else "CLEAN")


asyncio.run(main())
