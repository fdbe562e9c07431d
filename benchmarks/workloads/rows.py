"""A query of 100,000 rows."""

import asyncio
import tempfile

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

FILL = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100000) SELECT i AS id, 0 AS seen FROM n"


async def mark_first(engine: AsyncEngine, seconds: float) -> None:
    async with engine.begin() as database:
        seen = await database.scalar(text("SELECT seen FROM items WHERE id = 1"))
        await asyncio.sleep(seconds)
        await database.execute(text("UPDATE items SET seen = :seen WHERE id = 1"), {"seen": seen + 1})


async def main(scale: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engine = create_async_engine(f"sqlite+aiosqlite:///{folder}/items.db")
        async with engine.begin() as database:
            await database.execute(text(f"CREATE TABLE items AS {FILL}"))
            for _ in range(int(5 * scale)):
                assert len((await database.execute(text("SELECT id, seen FROM items"))).all()) == 100_000
        await asyncio.gather(mark_first(engine, 0.3), mark_first(engine, 0.5))  # the one race
        await engine.dispose()
