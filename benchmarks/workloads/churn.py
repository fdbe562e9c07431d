"""Long-lived tasks pass 2,000 new keys for each unit of scale through containers that stay small."""

import asyncio


class Broker:
    def __init__(self) -> None:
        self.batch: dict[int, bool] = {}
        self.pending: dict[int, bool] = {}
        self.waiting: list[int] = []
        self.idle: list[object] = []
        self.sent = 0

    async def send(self, key: int) -> None:
        link = self.idle.pop() if self.idle else object()
        self.batch[key] = True
        self.pending[key] = True
        if key not in self.waiting:
            self.waiting.append(key)
        await asyncio.sleep(0)
        self.batch.clear()
        self.pending.popitem()
        self.waiting.pop(0)
        self.idle.append(link)

    async def serve(self, keys: range) -> None:
        for key in keys:
            await self.send(key)

    async def count(self) -> None:
        sent = self.sent
        await asyncio.sleep(0)
        self.sent = sent + 1


async def main(scale: float) -> None:
    broker = Broker()
    await asyncio.gather(*(broker.serve(range(first, int(2000 * scale), 20)) for first in range(20)))
    await asyncio.gather(broker.count(), broker.count())  # the one race
