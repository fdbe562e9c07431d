"""lost-update: the old figure waits in another field of the same object."""

import asyncio


class Tank:
    def __init__(self):
        self.level, self.staged = 0, 0

    def stage(self, level):
        self.staged = level

    def commit(self):
        self.level = self.staged  # then


async def top_up(tank):
    level = tank.level  # first
    tank.stage(level + 1)
    await asyncio.sleep(0)
    tank.commit()


async def pour(tank):
    tank.level += 10  # other


async def main():
    tank = Tank()
    await asyncio.gather(top_up(tank), pour(tank))
    print("SYMPTOM" if tank.level != 11 else "CLEAN")


asyncio.run(main())
