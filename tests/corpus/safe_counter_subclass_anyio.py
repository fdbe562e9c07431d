"""The item is read after the checkpoint."""

import collections

import anyio

hits = collections.Counter()


async def hit(page):
    await anyio.sleep(0)
    count = hits[page]
    hits[page] = count + 1


async def main():
    async with anyio.create_task_group() as group:
        group.start_soon(hit, "home")
        group.start_soon(hit, "home")
    print("SYMPTOM" if hits["home"] != 2 else "CLEAN")


anyio.run(main)
