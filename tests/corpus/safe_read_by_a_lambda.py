"""The lambda is called after the await."""

import asyncio


class Meter:
    def __init__(self):
        self.total = 0
        self.reading = lambda: self.total

    async def add(self):
        await asyncio.sleep(0)
        total = self.reading()
        self.total = total + 1


async def main():
    meter = Meter()
    await asyncio.gather(meter.add(), meter.add())
    print("CLEAN" if meter.total == 2 else "SYMPTOM")


asyncio.run(main())
