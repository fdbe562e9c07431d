"""The stale value is an argument that is not stored."""

import asyncio


class Box:
    value = 0

    def put(self, previous, value):
        self.value = value
        return previous


async def replace(box, value):
    previous = box.value
    await asyncio.sleep(0)
    Box.put(box, previous, value)


async def main():
    box = Box()
    await asyncio.gather(replace(box, 1), replace(box, 2))
    print("CLEAN" if box.value == 2 else "SYMPTOM")


asyncio.run(main())
