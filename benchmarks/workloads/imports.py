"""One task picks 2,000 rows for each unit of scale, and notes its progress as it updates each in SQLite."""

import asyncio

import aiosqlite


class Importer:
    def __init__(self, database: aiosqlite.Connection) -> None:
        self.database, self.latest, self.runs = database, 0, 0

    async def run(self) -> None:
        runs = self.runs
        found = await self.database.execute_fetchall("SELECT id, seen FROM items")
        rows = [{"id": number, "seen": seen} for number, seen in found]
        for row in [row for row in rows if not row["seen"]]:
            await self.database.execute("UPDATE items SET seen = 1 WHERE id = ?", [row["id"]])
            await self.database.commit()
            self.latest = row["id"]
        self.runs = runs + 1


async def main(scale: float) -> None:
    async with aiosqlite.connect(":memory:") as database:
        await database.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, seen)")
        await database.executemany("INSERT INTO items VALUES (?, 0)", [[number] for number in range(int(2000 * scale))])
        importer = Importer(database)
        await importer.run()
        await asyncio.gather(importer.run(), importer.run())  # the one race
