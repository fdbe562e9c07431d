"""Producers and consumers check again after each wait on the condition."""

import asyncio
import collections


class Buffer:
    def __init__(self):
        self.items = collections.deque()
        self.changed = asyncio.Condition()

    async def put(self, item):
        async with self.changed:
            while len(self.items) >= 1:
                await self.changed.wait()
            self.items.append(item)
            self.changed.notify_all()

    async def get(self):
        async with self.changed:
            await self.changed.wait_for(lambda: self.items)
            self.changed.notify_all()
            return self.items.popleft()


async def main():
    buffer = Buffer()
    results = await asyncio.gather(buffer.get(), buffer.get(), *map(buffer.put, "abc"), buffer.get())
    print("SYMPTOM" if sorted(filter(None, results)) != list("abc") else "CLEAN")


asyncio.run(main())
