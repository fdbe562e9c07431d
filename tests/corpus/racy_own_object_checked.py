"""check-then-act: each task empties the slot itself, and still both fill it."""

import asyncio


class Database:
    def __init__(self):
        self.table, self.loads = None, 0

    async def look_up(self):
        if self.table is None:  # first
            self.loads += 1
            await asyncio.sleep(0)
            self.table = {"name": "rows"}  # then

    async def reload(self):
        self.table = None  # other
        await self.look_up()


async def main():
    database = Database()
    await asyncio.gather(database.reload(), database.reload())
    print("SYMPTOM" if database.loads != 1 else "CLEAN")


asyncio.run(main())
