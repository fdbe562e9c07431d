"""lost-update: a getter and a setter that do not call their object `self`."""

import asyncio


class Meter:
    level = 0

    def get(meter):
        return meter.level  # first

    def put(meter, level):
        meter.level = level  # other, then


async def top_up(meter):
    level = meter.get()
    await asyncio.sleep(0)
    meter.put(level + 1)


async def main():
    meter = Meter()
    await asyncio.gather(top_up(meter), top_up(meter))
    print("SYMPTOM" if meter.level != 2 else "CLEAN")


asyncio.run(main())
