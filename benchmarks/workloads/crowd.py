"""10,000 tasks for each unit of scale, which all hold a window on one location at once."""

import asyncio


class Door:
    def __init__(self) -> None:
        self.is_open = False

    async def enter(self, bell: asyncio.Event) -> None:
        if not self.is_open:
            await bell.wait()
            if not self.is_open:
                self.is_open = True


async def toggle(door: Door) -> None:
    was_open = door.is_open
    await asyncio.sleep(0)
    door.is_open = not was_open


async def main(scale: float) -> None:
    door, bell = Door(), asyncio.Event()
    tasks = [asyncio.create_task(door.enter(bell)) for _ in range(int(10_000 * scale))]
    await asyncio.sleep(0)
    bell.set()
    await asyncio.gather(*tasks)
    await asyncio.gather(toggle(door), toggle(door))  # the one race
