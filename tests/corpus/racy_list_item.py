"""lost-update: two tasks update one index of a list."""

import asyncio

totals = [0, 0]


async def add(index):
    total = totals[index]  # first
    await asyncio.sleep(0)
    totals[index] = total + 1  # other, then


async def main():
    await asyncio.gather(add(0), add(0))
    print("SYMPTOM" if sum(totals) != 2 else "CLEAN")


asyncio.run(main())
