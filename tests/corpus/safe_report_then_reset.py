"""Only what was reported is subtracted."""

import asyncio


class Stats:
    def __init__(self):
        self.count = 0
        self.sent = 0

    async def send(self, count):
        await asyncio.sleep(0)
        self.sent += count

    async def flush(self):
        count = self.count
        await self.send(count)
        self.count -= count

    async def record(self):
        self.count += 1


async def main():
    stats = Stats()
    await asyncio.gather(stats.record(), stats.flush(), stats.record())
    print("SYMPTOM" if stats.count + stats.sent != 2 else "CLEAN")


asyncio.run(main())
