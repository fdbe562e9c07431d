"""The pool counts a connection from the step that checked for room."""

import asyncio


class Pool:
    def __init__(self):
        self.connections = []
        self.opening = 0

    @property
    def size(self):
        return len(self.connections) + self.opening

    async def grow(self):
        if self.size < 2:
            self.opening += 1
            await asyncio.sleep(0)
            self.connections.append(object())
            self.opening -= 1


async def main():
    pool = Pool()
    await asyncio.gather(pool.grow(), pool.grow(), pool.grow())
    print("SYMPTOM" if pool.size > 2 else "CLEAN")


asyncio.run(main())
