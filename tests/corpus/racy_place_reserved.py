"""check-then-act: a pool counts a connection only once it is open."""

import asyncio


class Pool:
    def __init__(self):
        self.connections = []
        self.opening = 0

    @property
    def size(self):
        return len(self.connections) + self.opening  # first

    async def grow(self):
        if self.size < 2:
            await asyncio.sleep(0)
            self.connections.append(object())  # other, then


async def main():
    pool = Pool()
    await asyncio.gather(pool.grow(), pool.grow(), pool.grow())
    print("SYMPTOM" if pool.size > 2 else "CLEAN")


asyncio.run(main())
