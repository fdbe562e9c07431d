"""lost-update: a buffer is replaced after its items went to awaited work."""

import asyncio


class Batcher:
    def __init__(self):
        self.pending = ["a"]
        self.sent = []

    async def send(self, batch):
        await asyncio.sleep(0)
        self.sent.extend(batch)

    async def flush(self):
        batch = list(self.pending)  # first
        await self.send(batch)
        self.pending = []  # then

    async def add(self, item):
        self.pending.append(item)  # other


async def main():
    batcher = Batcher()
    await asyncio.gather(batcher.flush(), batcher.add("b"))
    print("SYMPTOM" if len(batcher.sent + batcher.pending) != 2 else "CLEAN")


asyncio.run(main())
