"""Each scenario runs twice at once against a real server. `await both()` holds each call until the other is there."""

import textwrap

HARNESS = """
import asyncio, contextlib, os
{setup}

arrived, first_is_done, together = [], None, asyncio.Barrier(2)

async def both():
    arrived.append(asyncio.current_task())
    while len(arrived) < 2:
        await asyncio.sleep(0.005)
    if asyncio.current_task() is arrived[1]:
        await first_is_done.wait()

async def work(db, n):
{body}

async def call(n):
    try:
        async with connect() as db:
            await work(db, n)
    except Exception as error:
        print(type(error).__name__)
    finally:
        first_is_done.set()

async def main():
    global first_is_done
    first_is_done = asyncio.Event()
    await prepare()
    await asyncio.gather(call(1), call(2))

asyncio.run(main())
"""
TABLES = [
    "DROP TABLE IF EXISTS items",
    "CREATE TABLE items (id integer PRIMARY KEY, stock integer, price integer, name text)",
    "INSERT INTO items VALUES (1, 10, 5, 'hush'), (2, 10, 5, 'b')",
]
REDIS = """
from redis.asyncio import Redis as Client
from redis import Redis as Blocking

def connect():
    return Client(unix_socket_path=os.environ["SOCKET"])

async def prepare():
    async with connect() as db:
        await db.flushall()
"""
ORM = f"""
from sqlalchemy import func, select, text, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from sqlalchemy.pool import NullPool

class Base(DeclarativeBase):
    pass

class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(primary_key=True)
    stock: Mapped[int | None]
    price: Mapped[int | None]
    name: Mapped[str | None]

connect = async_sessionmaker(create_async_engine(os.environ["URL"], poolclass=NullPool))

async def prepare():
    async with connect.begin() as db:
        for statement in {TABLES}:
            await db.execute(text(statement))
"""
DRIVER = f"""
import {{module}}

@contextlib.asynccontextmanager
async def connect():
    db = await {{connect}}
    try:
        yield db
    finally:
        await db.close()

async def prepare():
    async with connect() as db:
        for statement in {TABLES}:
            await db.execute(statement)
"""
LOST, CHECK = "lost-update", "check-then-act"


def found(project, setup, body, *options, **env):
    lines = textwrap.indent(body.replace("; ", "\n"), "    ")
    project.write("main.py", HARNESS.format(setup=setup, body=lines).encode())
    # -bb: awaitsan compares the values of a store, which may be bytes, and must not warn of that.
    run = project.python(
        "-bb", "-m", "awaitsan", "run", "--exit-zero", "--report=out.jsonl", *options, "main.py", **env
    )
    assert run.returncode == 0 and project.records("summary")[-1]["skipped"] == {}, run.stderr
    assert run.stdout in ("", "IntegrityError\n"), run.stdout
    return [(finding["kind"], finding["state"]) for finding in project.findings()]


DRIVERS = {
    "aiosqlite": (
        "aiosqlite.connect('test.db', isolation_level=None)",
        "(await (await db.execute(Q)).fetchone())[0]",
        "?",
        "({},)",
    ),
    "asyncpg": (
        "asyncpg.connect(host=os.environ['HOST'], user='test', database='postgres')",
        "await db.fetchval(Q)",
        "$1",
        "{}",
    ),
    "psycopg": (
        "psycopg.AsyncConnection.connect(host=os.environ['HOST'], user='test', dbname='postgres', autocommit=True)",
        "(await (await db.execute(Q)).fetchone())[0]",
        "%s",
        "({},)",
    ),
}


def driver(module, connect=None):
    return DRIVER.format(module=module, connect=connect or DRIVERS[module][0])
