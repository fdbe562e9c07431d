"""lost-update: a count is reported, then reset over later increments."""

import asyncio


class Stats:
    def __init__(self):
        self.count = 0
        self.sent = 0

    async def send(self, count):
        await asyncio.sleep(0)
        self.sent += count

    async def flush(self):
        count = self.count  # first
        await self.send(count)
        self.count = 0  # then

    async def record(self):
        self.count += 1  # other


async def main():
    stats = Stats()
    await asyncio.gather(stats.record(), stats.flush(), stats.record())
    print("SYMPTOM" if stats.count + stats.sent != 2 else "CLEAN")


asyncio.run(main())
