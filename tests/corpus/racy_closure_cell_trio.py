"""lost-update: a closure cell is stale after a checkpoint."""

import trio


async def main():
    visits = 0

    async def visit():
        nonlocal visits
        seen = visits  # first
        await trio.lowlevel.checkpoint()
        visits = seen + 1  # other, then

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(visit)
    print("SYMPTOM" if visits != 3 else "CLEAN")


trio.run(main)
