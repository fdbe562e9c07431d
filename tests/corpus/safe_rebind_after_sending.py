"""The buffer is swapped out before the await."""

import asyncio


class Batcher:
    def __init__(self):
        self.pending = ["a"]
        self.sent = []

    async def send(self, batch):
        await asyncio.sleep(0)
        self.sent.extend(batch)

    async def flush(self):
        batch = list(self.pending)
        self.pending = []
        await self.send(batch)

    async def add(self, item):
        self.pending.append(item)


async def main():
    batcher = Batcher()
    await asyncio.gather(batcher.flush(), batcher.add("b"))
    print("SYMPTOM" if len(batcher.sent + batcher.pending) != 2 else "CLEAN")


asyncio.run(main())
