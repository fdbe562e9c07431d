"""lost-update: the read is in a getter and the write in a setter."""

import asyncio


class Tank:
    def __init__(self):
        self._level = 0

    @property
    def level(self):
        return self._level  # first

    @level.setter
    def level(self, value):
        self._level = value  # other, then


async def fill(tank):
    level = tank.level
    await asyncio.sleep(0)
    tank.level = level + 1


async def main():
    tank = Tank()
    await asyncio.gather(fill(tank), fill(tank))
    print("SYMPTOM" if tank.level != 2 else "CLEAN")


asyncio.run(main())
