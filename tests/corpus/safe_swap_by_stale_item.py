"""The swap reads both items afresh."""

import asyncio

mirrors = ["a", "b", "c"]


async def promote(wanted):
    for index, mirror in enumerate(mirrors):
        if index == wanted:
            await asyncio.sleep(0)
            mirrors[0], mirrors[index] = mirrors[index], mirrors[0]
            return mirror


async def main():
    await asyncio.gather(promote(1), promote(1))
    print("SYMPTOM" if sorted(mirrors) != ["a", "b", "c"] else "CLEAN")


asyncio.run(main())
