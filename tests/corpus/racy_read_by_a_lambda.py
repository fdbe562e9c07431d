"""lost-update: the stale value comes from a lambda."""

import asyncio


class Meter:
    def __init__(self):
        self.total = 0
        self.reading = lambda: self.total  # first

    async def add(self):
        total = self.reading()
        await asyncio.sleep(0)
        self.total = total + 1  # other, then


async def main():
    meter = Meter()
    await asyncio.gather(meter.add(), meter.add())
    print("CLEAN" if meter.total == 2 else "SYMPTOM")


asyncio.run(main())
