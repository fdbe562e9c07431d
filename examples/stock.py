"""Two sales read one row, and both write it back. It needs `pip install 'sqlalchemy[asyncio]' aiosqlite`."""

import asyncio
import tempfile

from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine


async def sell(engine, payment_takes):
    async with engine.begin() as db:
        stock = await db.scalar(text("SELECT stock FROM products WHERE id = 1"))
        await asyncio.sleep(payment_takes)
        await db.execute(text("UPDATE products SET stock = :left WHERE id = 1"), {"left": stock - 1})


async def main(folder):
    engine = create_async_engine(f"sqlite+aiosqlite:///{folder}/shop.db")
    async with engine.begin() as db:
        await db.execute(text("CREATE TABLE products AS SELECT 1 AS id, 10 AS stock"))
    await asyncio.gather(sell(engine, 0.5), sell(engine, 1))
    async with engine.begin() as db:
        print("stock is", await db.scalar(text("SELECT stock FROM products")))
    await engine.dispose()


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(scratch))
