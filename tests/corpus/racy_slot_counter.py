"""lost-update: a slot is read before an await and written after it."""

import asyncio


class Meter:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0

    async def add(self, amount):
        total = self.total  # first
        await asyncio.sleep(0)
        self.total = total + amount  # other, then


async def main():
    meter = Meter()
    await asyncio.gather(meter.add(1), meter.add(2))
    print("SYMPTOM" if meter.total != 3 else "CLEAN")


asyncio.run(main())
