"""The cell is read after the checkpoint."""

import trio


async def main():
    visits = 0

    async def visit():
        nonlocal visits
        await trio.lowlevel.checkpoint()
        seen = visits
        visits = seen + 1

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(visit)
    print("SYMPTOM" if visits != 3 else "CLEAN")


trio.run(main)
