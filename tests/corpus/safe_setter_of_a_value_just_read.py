"""A setter that stores what its caller has just read is an update, so reading it again later is no clobber."""

import asyncio


class Tally:
    def __init__(self):
        self._count = 0

    def get(self):
        return self._count

    def put(self, count):
        self._count = count


async def work(tally):
    for _ in range(20):
        tally.put(tally.get() + 1)
        await asyncio.sleep(0)


async def main():
    tally = Tally()
    await asyncio.gather(work(tally), work(tally))
    print("CLEAN" if tally.get() == 40 else "SYMPTOM")


asyncio.run(main())
