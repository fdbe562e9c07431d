"""Every step reads shared state, awaits and writes it back, correctly, under a lock."""

import asyncio


class Shelf:
    def __init__(self) -> None:
        self.lock: asyncio.Lock | asyncio.Semaphore = asyncio.Lock()
        self.boxes = 0

    async def restock(self) -> None:
        async with self.lock:
            boxes = self.boxes
            await asyncio.sleep(0)
            self.boxes = boxes + 1


async def clerk(shelves: list[Shelf], start: int, rounds: int) -> None:
    for step in range(rounds):
        await shelves[(start + step) % len(shelves)].restock()


async def main(scale: float) -> None:
    shelves, rounds = [Shelf() for _ in range(40)], int(400 * scale)
    await asyncio.gather(*(clerk(shelves, start, rounds) for start in range(80)))
    assert sum(shelf.boxes for shelf in shelves) == 80 * rounds
    shelves[0].lock = asyncio.Semaphore(2)
    await asyncio.gather(shelves[0].restock(), shelves[0].restock())  # the one race
