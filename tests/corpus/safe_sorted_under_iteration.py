"""The sorted list replaces the old one."""

import asyncio


class Board:
    def __init__(self):
        self.scores = [3, 1, 2]

    async def total(self):
        total = 0
        for score in self.scores:
            await asyncio.sleep(0)
            total += score
        return total

    async def rank(self):
        self.scores = sorted(self.scores)


async def main():
    board = Board()
    total, _ = await asyncio.gather(board.total(), board.rank())
    print("SYMPTOM" if total != 6 else "CLEAN")


asyncio.run(main())
