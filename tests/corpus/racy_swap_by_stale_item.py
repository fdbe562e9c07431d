"""lost-update: a swap uses an item that `enumerate` gave before the await."""

import asyncio

mirrors = ["a", "b", "c"]


async def promote(wanted):
    for index, mirror in enumerate(mirrors):  # first
        if index == wanted:
            await asyncio.sleep(0)
            mirrors[0], mirrors[index] = mirror, mirrors[0]  # other, then
            return mirror


async def main():
    await asyncio.gather(promote(1), promote(1))
    print("SYMPTOM" if sorted(mirrors) != ["a", "b", "c"] else "CLEAN")


asyncio.run(main())
