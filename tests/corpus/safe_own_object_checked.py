"""A getter stores what it looked up, and reads it back. A test of that says nothing of what other tasks did."""

import asyncio


class Database:
    def __init__(self):
        self.table, self.rows = None, []

    def look_up(self):
        self.table = {"name": "rows"}
        return self.table

    async def insert(self, row):
        if self.look_up() is None:
            return
        await asyncio.sleep(0)
        self.rows.append((self.look_up()["name"], row))


async def main():
    database = Database()
    await asyncio.gather(database.insert(1), database.insert(2))
    print("SYMPTOM" if len(database.rows) != 2 else "CLEAN")


asyncio.run(main())
