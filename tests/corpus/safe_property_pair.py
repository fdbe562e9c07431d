"""The getter runs after the await."""

import asyncio


class Tank:
    def __init__(self):
        self._level = 0

    @property
    def level(self):
        return self._level

    @level.setter
    def level(self, value):
        self._level = value


async def fill(tank):
    await asyncio.sleep(0)
    level = tank.level
    tank.level = level + 1


async def main():
    tank = Tank()
    await asyncio.gather(fill(tank), fill(tank))
    print("SYMPTOM" if tank.level != 2 else "CLEAN")


asyncio.run(main())
