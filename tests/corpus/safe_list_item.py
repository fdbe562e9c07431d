"""Each task has an index of its own."""

import asyncio

totals = [0, 0]


async def add(index):
    total = totals[index]
    await asyncio.sleep(0)
    totals[index] = total + 1


async def main():
    await asyncio.gather(add(0), add(1))
    print("SYMPTOM" if sum(totals) != 2 else "CLEAN")


asyncio.run(main())
