"""lost-update: an item of a Counter is stale after a checkpoint."""

import collections

import anyio

hits = collections.Counter()


async def hit(page):
    count = hits[page]  # first
    await anyio.sleep(0)
    hits[page] = count + 1  # other, then


async def main():
    async with anyio.create_task_group() as group:
        group.start_soon(hit, "home")
        group.start_soon(hit, "home")
    print("SYMPTOM" if hits["home"] != 2 else "CLEAN")


anyio.run(main)
