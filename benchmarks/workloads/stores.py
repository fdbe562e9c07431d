"""A service on aiohttp that asks SQLite, through SQLAlchemy's ORM, and Redis in each request."""

import asyncio
import os
import tempfile

import aiohttp
from aiohttp import web
from redis.asyncio import Redis
from sqlalchemy import update
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

CLIENTS = 4


class Base(DeclarativeBase):
    pass


class Page(Base):
    __tablename__ = "pages"
    id: Mapped[int] = mapped_column(primary_key=True)
    views: Mapped[int] = mapped_column(default=0)


class Site:
    def __init__(self, sessions: async_sessionmaker[AsyncSession], redis: Redis) -> None:
        self.sessions, self.redis = sessions, redis

    async def view(self, request: web.Request) -> web.Response:
        number = int(request.match_info["number"])
        async with self.sessions.begin() as session:
            views = (await session.get_one(Page, number)).views
            await session.execute(update(Page).filter_by(id=number).values(views=Page.views + 1))
        await self.count(f"visits:{number}", 0)
        return web.json_response({"views": views})

    async def count(self, key: str, seconds: float) -> None:
        visits = int(await self.redis.get(key) or 0)
        await asyncio.sleep(seconds)
        await self.redis.set(key, visits + 1)


async def client(session: aiohttp.ClientSession, number: int, requests: int) -> None:
    for _ in range(requests):
        async with session.get(f"/pages/{number}") as response:
            await response.json()


async def main(scale: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engine = create_async_engine(f"sqlite+aiosqlite:///{folder}/site.db", isolation_level="AUTOCOMMIT")
        site = Site(async_sessionmaker(engine), Redis(unix_socket_path=os.environ["REDIS_SOCKET"]))
        async with site.sessions.begin() as database:
            await (await database.connection()).exec_driver_sql("PRAGMA journal_mode = WAL")
            await (await database.connection()).run_sync(Base.metadata.create_all)
            database.add_all(Page(id=number) for number in range(CLIENTS))
        app = web.Application()
        app.router.add_get("/pages/{number}", site.view)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
            await asyncio.gather(*(client(session, number, int(250 * scale)) for number in range(CLIENTS)))
        await asyncio.gather(site.count("visits:0", 0.05), site.count("visits:0", 0.1))  # the one race
        await runner.cleanup()
        await site.redis.aclose()
        await engine.dispose()
