"""The getter is called after the await."""

import asyncio


class Meter:
    level = 0

    def get(meter):
        return meter.level

    def put(meter, level):
        meter.level = level


async def top_up(meter):
    await asyncio.sleep(0)
    level = meter.get()
    meter.put(level + 1)


async def main():
    meter = Meter()
    await asyncio.gather(top_up(meter), top_up(meter))
    print("SYMPTOM" if meter.level != 2 else "CLEAN")


asyncio.run(main())
