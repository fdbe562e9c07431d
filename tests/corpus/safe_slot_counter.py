"""The slot is read after the await."""

import asyncio


class Meter:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0

    async def add(self, amount):
        await asyncio.sleep(0)
        total = self.total
        self.total = total + amount


async def main():
    meter = Meter()
    await asyncio.gather(meter.add(1), meter.add(2))
    print("SYMPTOM" if meter.total != 3 else "CLEAN")


asyncio.run(main())
