"""The figure is read and staged after the await."""

import asyncio


class Tank:
    def __init__(self):
        self.level, self.staged = 0, 0

    def stage(self, level):
        self.staged = level

    def commit(self):
        self.level = self.staged


async def top_up(tank):
    await asyncio.sleep(0)
    level = tank.level
    tank.stage(level + 1)
    tank.commit()


async def pour(tank):
    tank.level += 10


async def main():
    tank = Tank()
    await asyncio.gather(top_up(tank), pour(tank))
    print("SYMPTOM" if tank.level != 11 else "CLEAN")


asyncio.run(main())
