"""Each scenario runs twice at once against a real server. `await both()` holds each call until the other is there."""

import textwrap

import pytest
import sqlglot
from servers import postgres_folder, redis_socket  # noqa: F401 - fixtures

from awaitsan.stores.shapes import Shape
from awaitsan.stores.statements import shape_of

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
from {package}.asyncio import {client} as Client
from {package} import {client} as Blocking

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
    run = project.awaitsan("run", "--exit-zero", "--report", "out.jsonl", *options, "main.py", **env)
    assert run.returncode == 0 and project.records("summary")[-1]["skipped"] == {}, run.stderr
    assert run.stdout in ("", "IntegrityError\n"), run.stdout
    return [(finding["kind"], finding["state"]) for finding in project.findings()]


KEY = "Redis key key"
COUNT = "v = int(await db.get(key) or 0); await both(); "
AT_ONCE = "await db.ping(); await together.wait(); "  # so one write is sent before the other read is answered
IN_REDIS = {
    "get then set": (COUNT + "await db.set(key, v + 1)", LOST),
    "a length, and a push at once": (AT_ONCE + "if await db.llen(key) < 1:;     await db.rpush(key, n)", CHECK),
    "a length, and a push elsewhere": (AT_ONCE + "if await db.llen(key) < 1:;     await db.rpush('log', n)", None),
    "no hash, and a field at once": (AT_ONCE + "if not await db.hgetall(key):;     await db.hset(key, 'a', n)", CHECK),
    "no hash, and one guarded": (AT_ONCE + "if not await db.hgetall(key):;     await db.hsetnx(key, 'a', n)", None),
    "increment": (COUNT + "await db.incr(key)", None),
    "a script": (COUNT + "await db.eval(\"return redis.call('incr', KEYS[1])\", 1, key)", None),
    "a value of its own": (COUNT + "await db.set(key, n)", None),
    "multi": (COUNT + "await db.pipeline().set(key, v + 1).execute()", LOST),
    "watch": (
        "p = db.pipeline(); await p.watch(key); v = int(await p.get(key) or 0); await both(); p.multi(); "
        "with contextlib.suppress(Exception):;     await p.set(key, v + 1).execute()",
        None,
    ),
    "one field": ("v = int(await db.hget(key, 'f') or 0); await both(); await db.hset(key, 'f', v + 1)", LOST),
    "in comprehensions": (
        "v = [int(await db.get(k) or 0) for k in [key]]; await both(); [await db.set(key, old + 1) for old in v]",
        LOST,
    ),
    "in comprehensions, unrelated": (
        "v = [int(await db.get(k) or 0) for k in [key]]; await both(); [await db.set(key, new) for new in [n]]",
        None,
    ),
    "two fields": ("v = int(await db.hget(key, n) or 0); await both(); await db.hset(key, n, v + 1)", None),
    "exists then set": ("if not await db.exists(key):;     await both();     await db.set(key, 1)", CHECK),
    "set if absent": ("if not await db.exists(key):;     await both();     await db.set(key, n, nx=True)", None),
    "a cache": ("if v := await db.get(key):;     return v; await both(); await db.set(key, 'same')", None),
    "one member": ("if not await db.sismember(key, 1):;     await both();     await db.sadd(key, 1)", CHECK),
    "two members": ("if not await db.sismember(key, n):;     await both();     await db.sadd(key, n)", None),
    "room in a list": ("if await db.llen(key) < 1:;     await both();     await db.rpush(key, n)", CHECK),
    "push alone": ("await db.llen(key); await both(); await db.rpush(key, n)", None),
    "an unknown command": (COUNT + "await db.execute_command('SETRANGE', key, 0, v + 1)", None),
    "on threads": (
        "b = Blocking(unix_socket_path=os.environ['SOCKET']); v = int(await asyncio.to_thread(b.get, key) or 0); "
        "await both(); await asyncio.to_thread(b.set, key, v + 1)",
        LOST,
    ),
}


@pytest.mark.parametrize("name", IN_REDIS)
def test_redis(project, redis_socket, name):  # noqa: F811
    body, kind = IN_REDIS[name]
    setup = REDIS.format(package="redis", client="Redis") + "key = 'terces'[::-1]"
    kinds = [kind for kind, _ in found(project, setup, body, SOCKET=redis_socket)]
    assert kinds == [kind] * bool(kind)
    assert "secret" not in (project.root / "out.jsonl").read_text()


GATHERED = "old = []; for field in range({}):;     old.append(int(await db.hget('key', field) or 0)); "
PASSED_OVER = "old = [int(await db.hget('key', 0) or 0)]; for field in range(1, {}):;     await db.hget('key', field); "


@pytest.mark.parametrize(
    ("reads", "field", "expected", "is_any_forgotten"),
    [
        (GATHERED.format(100), 0, [LOST], False),
        (GATHERED.format(100), "n", [], False),
        (GATHERED.format(300), 0, [], True),
        (PASSED_OVER.format(300), 0, [LOST], False),
    ],
)
def test_later_reads_of_a_key_hide_no_earlier_one(project, redis_socket, reads, field, expected, is_any_forgotten):  # noqa: F811
    body = f"{reads}await both(); await db.hset('key', {field}, old[{field}] + 1)"
    findings = found(project, REDIS.format(package="redis", client="Redis"), body, SOCKET=redis_socket)
    assert [kind for kind, _ in findings] == expected
    assert bool(project.records("summary")[-1]["forgotten"]) == is_any_forgotten


READ_EACH = {
    "one command": "old = await db.mget(keys); ",
    "a pipeline": "p = db.pipeline(); for key in keys:;     p.get(key); old = await p.execute(); ",
}
WRITE_EACH = {
    "one command": "await db.mset(new)",
    "a pipeline": "p = db.pipeline(); for key in new:;     p.set(key, new[key]); await p.execute()",
}


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("position", [0, 500, 999])
@pytest.mark.parametrize("way", READ_EACH)
def test_each_key_of_a_large_command_counts(project, redis_socket, way, position, is_racy):  # noqa: F811
    keys = f"keys = [f'{{n}}-{{i}}' for i in range(1000)]; keys[{position}] = {'0' if is_racy else 'n'}; "
    new = "new = {key: int(value or 0) + 1 for key, value in zip(keys, old)}; "
    body = f"{keys}{READ_EACH[way]}await both(); {new}{WRITE_EACH[way]}"
    findings = found(project, REDIS.format(package="redis", client="Redis"), body, SOCKET=redis_socket)
    assert [kind for kind, _ in findings] == [LOST] * is_racy
    assert project.records("summary")[-1]["forgotten"] == 0


def test_a_bulk_load_hides_no_race(project, redis_socket):  # noqa: F811
    body = COUNT + "await db.set(key, v + 1); await db.mset(dict.fromkeys(range(9000), 0))"
    setup = REDIS.format(package="redis", client="Redis") + "key = 'k'"
    assert found(project, setup, body, SOCKET=redis_socket) == [(LOST, KEY)]


@pytest.mark.parametrize(("size", "expected", "forgotten"), [(200, [LOST], 0), (300, [], 1)])
def test_fields_that_are_left_out_are_counted(project, redis_socket, size, expected, forgotten):  # noqa: F811
    fields = f"{{f'{{n}}-{{i}}': 0 for i in range({size})}} | {{'a': v + 1}}"
    body = f"v = int(await db.hget('key', 'a') or 0); await both(); await db.hset('key', mapping={fields})"
    findings = found(project, REDIS.format(package="redis", client="Redis"), body, SOCKET=redis_socket)
    assert ([kind for kind, _ in findings], project.records("summary")[-1]["forgotten"]) == (expected, forgotten)


@pytest.mark.parametrize(
    ("options", "expected"), [([], [(LOST, KEY)]), (["--sample-rate", "1"], [(LOST, KEY)]), (["--no-stores"], [])]
)
def test_valkey_in_each_mode(project, redis_socket, options, expected):  # noqa: F811
    setup = REDIS.format(package="valkey", client="Valkey") + "key = 'k'"
    assert found(project, setup, IN_REDIS["get then set"][0], *options, SOCKET=redis_socket) == expected


GET = "item = await db.get(Item, 1); await both(); "
ABSENT = "if await db.scalar(select(Item).where(Item.name == {})) is None:;     await both();     "
ADD = "if await db.get(Item, 3) is None:;     await both();     db.add(Item(id=3)); "
IN_SQL = {
    "read, change, commit": (GET + "item.stock -= 1; await db.commit()", (LOST, "items.stock")),
    "computed by the database": (GET + "item.stock = Item.stock - 1; await db.commit()", None),
    "another column": (GET + "if n == 1:;     item.stock -= 1; else:;     item.price -= 1; await db.commit()", None),
    "another row": ("item = await db.get(Item, n); await both(); item.stock -= 1; await db.commit()", None),
    "rolled back": (GET + "item.stock -= 1; await db.flush(); await db.rollback()", None),
    "a savepoint rolled back": (
        GET
        + "point = await db.begin_nested(); item.stock -= 1; await db.flush(); "
        + "await point.rollback(); await db.commit()",
        None,
    ),
    "only its id": (
        GET + "await db.execute(update(Item).filter_by(id=item.id).values(price=n)); await db.commit()",
        None,
    ),
    "as Core": (
        GET + "await db.execute(update(Item).filter_by(id=1).values(stock=item.stock - 1)); await db.commit()",
        (LOST, "items.stock"),
    ),
    "on the old value": (
        GET
        + "await db.execute(update(Item).filter_by(id=1, stock=item.stock).values(stock=item.stock - 1)); "
        + "await db.commit()",
        None,
    ),
    "a tested column": (GET + "if item.price == 5:;     item.price = 6; await db.commit()", (CHECK, "items.price")),
    "only tested to be there": (GET + "if item:;     item.price = n; await db.commit()", None),
    "one name twice": (
        ABSENT.format("'x'") + "db.add(Item(id=n + 5, name='x')); await db.commit()",
        (CHECK, "items.name"),
    ),
    "two names": (ABSENT.format("str(n)") + "db.add(Item(id=n + 5, name=str(n))); await db.commit()", None),
    "a job is claimed": (
        "job = await db.scalar(select(Item.id).filter_by(name='b')); await both(); if job:;     "
        "await db.execute(update(Item).filter_by(id=job).values(name='taken')); await db.commit()",
        (CHECK, "items.name"),
    ),
    "a job is claimed if it is free": (
        "job = await db.scalar(select(Item.id).filter_by(name='b')); await both(); if job:;     "
        "await db.execute(update(Item).filter_by(id=job, name='b').values(name='taken')); await db.commit()",
        None,
    ),
    "a violation escapes": (ADD + "await db.commit()", (CHECK, "items.id")),
    "a violation is handled": (ADD + "with contextlib.suppress(IntegrityError):;     await db.commit()", None),
    "a limit": (
        "if await db.scalar(select(func.count()).where(Item.price < 6)) < 3:;     await both();     "
        "db.add(Item(id=n + 5, price=1)); await db.commit()",
        (CHECK, "items.price"),
    ),
    "outside the limit": (
        "if await db.scalar(select(func.count()).where(Item.price < 6)) < 3:;     await both();     "
        "db.add(Item(id=n + 5, price=9)); await db.commit()",
        None,
    ),
}


@pytest.mark.parametrize("name", IN_SQL)
def test_sqlalchemy_on_sqlite(project, name):
    body, expected = IN_SQL[name]
    assert found(project, ORM, body, URL="sqlite+aiosqlite:///test.db") == [expected] * bool(expected)
    assert "hush" not in (project.root / "out.jsonl").read_text()


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg"])
@pytest.mark.parametrize(
    "name", ["read, change, commit", "on the old value", "a violation escapes", "a violation is handled"]
)
def test_sqlalchemy_on_postgres(project, postgres_folder, driver, name):  # noqa: F811
    body, expected = IN_SQL[name]
    url = f"postgresql+{driver}://test@/postgres?host={postgres_folder}"
    assert found(project, ORM, body, URL=url) == [expected] * bool(expected)


@pytest.mark.parametrize(("session", "expected"), [("shared", ["shared-session"]), ("db", [])])
def test_a_session_for_two_tasks(project, session, expected):
    body = f"await asyncio.sleep(0.3 * (n - 1)); await {session}.get(Item, n); await both(); await {session}.close()"
    kinds = found(project, ORM + "shared = connect()", body, URL="sqlite+aiosqlite:///test.db")
    assert [kind for kind, _ in kinds] == expected


@pytest.mark.parametrize(("session", "expected"), [("shared", ["shared-session"]), ("db", [])])
def test_a_session_for_two_tasks_that_has_sent_nothing_yet(project, session, expected):
    body = f"{session}.add(Item(id=n + 5)); await both()"
    kinds = found(project, ORM + "shared = connect()", body, URL="sqlite+aiosqlite:///test.db")
    assert [kind for kind, _ in kinds] == expected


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


@pytest.mark.parametrize("module", DRIVERS)
@pytest.mark.parametrize(
    ("value", "argument", "ending", "expected"),
    [
        ("{}", "v - 1", "COMMIT", [(LOST, "items.stock")]),
        ("stock - {}", "1", "COMMIT", []),
        ("{}", "v - 1", "ROLLBACK", []),
    ],
)
def test_a_driver_used_directly(project, request, module, value, argument, ending, expected):
    connect, read, mark, arguments = DRIVERS[module]
    setup = DRIVER.format(module=module, connect=connect) + "Q = 'SELECT stock FROM items WHERE id = 1'"
    write = (
        f"await db.execute('UPDATE items SET stock = {value.format(mark)} WHERE id = 1', {arguments.format(argument)})"
    )
    body = f"v = {read}; await both(); await db.execute('BEGIN'); {write}; await db.execute('{ending}')"
    host = "" if module == "aiosqlite" else request.getfixturevalue("postgres_folder")
    assert found(project, setup, body, HOST=host) == expected


FIND = "'SELECT id FROM items WHERE name = ?', (name,)"
CURSORS = {
    "of the statement": f"cursor = await db.execute({FIND}); row = await cursor.fetchone()",
    "of its own": f"cursor = CURSOR; await cursor.execute({FIND}); row = await cursor.fetchall()",
    "in batches": f"cursor = await db.execute({FIND}); row = await cursor.fetchmany(5)",
    "beside another": (
        f"cursor = await db.execute({FIND}); other = await db.execute('SELECT id FROM items'); "
        "row = await cursor.fetchone(); await other.fetchall()"
    ),
}
INSERTS = {
    "named": "'INSERT INTO items (id, name) VALUES (?, ?)', (n + 5, name)",
    "in order": "'INSERT INTO items VALUES (?, 0, 0, ?)', (n + 5, name)",
}


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    ("module", "cursor", "insert"),
    [(module, cursor, "named") for module in ("aiosqlite", "psycopg") for cursor in CURSORS]
    + [("aiosqlite", "of the statement", "in order")],
)
def test_a_test_of_what_a_cursor_gives_is_a_check(project, request, module, cursor, insert, is_racy):
    connect, _, mark, _ = DRIVERS[module]
    body = f"name = {'str(0)' if is_racy else 'str(n)'}; {CURSORS[cursor]}; await both(); if not row:;     "
    body = f"{body}await db.execute({INSERTS[insert]})".replace("?", mark)
    body = body.replace("CURSOR", "await db.cursor()" if module == "aiosqlite" else "db.cursor()")
    host = "" if module == "aiosqlite" else request.getfixturevalue("postgres_folder")
    setup = DRIVER.format(module=module, connect=connect)
    assert found(project, setup, body, HOST=host) == [(CHECK, "items.name")] * is_racy


READ_STOCK = "c = await db.cursor(); await c.execute('SELECT stock FROM items WHERE id = ?', (row,)); "
READ_STOCK += "(v,) = await c.fetchone(); await both(); "


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    "write",
    [
        "'UPDATE items SET stock = ? WHERE id = ?', (v - 1, row)",
        "'INSERT OR REPLACE INTO items VALUES (?, ?, 5, NULL)', (row, v - 1)",
    ],
)
def test_a_value_from_a_cursor_goes_stale(project, write, is_racy):
    setup = DRIVER.format(module="aiosqlite", connect=DRIVERS["aiosqlite"][0])
    body = f"row = {1 if is_racy else 'n'}; {READ_STOCK}await db.execute({write})"
    assert found(project, setup, body) == [(LOST, "items.stock")] * is_racy


ONE_CONNECTION = f"""
import aiosqlite
calls = []

@contextlib.asynccontextmanager
async def connect():
    yield shared
    calls.append(shared)
    if len(calls) == 2:
        await shared.close()

async def prepare():
    global shared
    shared = await aiosqlite.connect('test.db')
    for statement in {TABLES}:
        await shared.execute(statement)
    await shared.commit()
"""
TAKE_ONE = "(v,) = await (await db.execute('SELECT stock FROM items WHERE id = 1')).fetchone(); "
TAKE_ONE += "await db.execute('UPDATE items SET stock = ? WHERE id = 1', (v - 1,))"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{TAKE_ONE}; await db.commit()", [(LOST, "items.stock")]),
        (f"{TAKE_ONE}; await db.rollback()", []),
        (f"await both(); {TAKE_ONE}; if n == 2:;     await db.commit()", []),
    ],
    ids=["at once", "rolled back", "in turn"],
)
def test_tasks_on_one_connection_see_each_others_writes(project, body, expected):
    assert found(project, ONE_CONNECTION, body) == expected


UPDATE = "'UPDATE items SET stock = ? WHERE id = ?'"
AT_ONE_GO = f"await db.executemany({UPDATE}, [(0, 1000 * n + i) for i in range({{}})] + [(v - 1, 1)])"
IN_ONE_TRANSACTION = (
    f"await db.execute('BEGIN'); await db.execute({UPDATE}, (v - 1, 1)); for _ in range({{}}):;     "
    f"await db.executemany({UPDATE}, [(0, 2)] * 250); await db.execute('COMMIT')"
)


@pytest.mark.parametrize(
    ("writes", "is_found"),
    [
        (AT_ONE_GO.format(200), True),
        (AT_ONE_GO.format(300), False),
        (IN_ONE_TRANSACTION.format(1), True),
        (IN_ONE_TRANSACTION.format(35), False),
    ],
)
def test_rows_that_are_left_out_are_counted(project, writes, is_found):
    connect, read, _, _ = DRIVERS["aiosqlite"]
    setup = DRIVER.format(module="aiosqlite", connect=connect) + "Q = 'SELECT stock FROM items WHERE id = 1'"
    assert found(project, setup, f"v = {read}; await both(); {writes}") == [(LOST, "items.stock")] * is_found
    assert bool(project.records("summary")[-1]["forgotten"]) != is_found


FILES = """
import aiofiles, anyio, json, pathlib
connect, path = contextlib.nullcontext, pathlib.Path("terces"[::-1])

async def prepare():
    path.write_text("0")

def load():
    with open(path) as file:
        return json.load(file)

def save(value):
    with open(path, "w") as file:
        json.dump(value, file)
"""
IN_FILES = {
    "through helpers": ("v = load(); await both(); save(v + 1)", True),
    "read after the await": ("await both(); save(load() + 1)", False),
    "read again": ("v = load(); await both(); v = load(); save(v + 1)", False),
    "a value of its own": ("v = load(); await both(); save(n)", False),
    "a cache": ("if not load():;     await both();     save(1)", False),
    "pathlib": ("v = path.read_text(); await both(); path.write_text(v + '1')", True),
    "appended": ("v = path.read_text(); await both(); with path.open('a') as f:;     f.write(v)", False),
    "another file": ("v = path.read_text(); await both(); pathlib.Path(str(n)).write_text(v)", False),
    "on threads": ("v = await asyncio.to_thread(load); await both(); await asyncio.to_thread(save, v + 1)", True),
    "anyio": (
        "path = anyio.Path('f'); await path.touch(); v = await path.read_text(); await both(); "
        "await path.write_text(v + '1')",
        True,
    ),
    "aiofiles": (
        "async with aiofiles.open(path) as f:;     v = await f.read(); await both(); "
        "async with aiofiles.open(path, mode='w') as f:;     await f.write(v + '1')",
        True,
    ),
}


@pytest.mark.parametrize("name", IN_FILES)
def test_files(project, name):
    body, is_racy = IN_FILES[name]
    assert found(project, FILES, body) == [(LOST, "file path")] * is_racy
    for finding in project.findings():
        assert "work" in [frame["function"] for frame in (finding["then"], *finding["then"]["stack"])]
    assert "secret" not in (project.root / "out.jsonl").read_text()


def test_a_client_that_cannot_be_hooked_is_named_and_runs(project):
    project.write("../site-packages/asyncpg.py", "answer = 42\n")
    project.write("main.py", "import asyncpg\nprint(asyncpg.answer)\n")
    run = project.awaitsan("run", "main.py", PYTHONPATH=str(project.root.parent / "site-packages"))
    assert (run.returncode, run.stdout, run.stderr.count("asyncpg ran unwatched")) == (0, "42\n", 1)


def test_the_parser_is_loaded_only_once_sql_is_seen(project):
    project.write("main.py", "import aiosqlite, sqlalchemy.orm, sys\nprint('sqlglot' in sys.modules)\n")
    assert project.awaitsan("run", "main.py").stdout == "False\n"


def test_a_statement_that_the_parser_does_not_know_is_not_logged(caplog):
    assert shape_of("UNLISTEN secret", "postgres") == Shape()
    assert not caplog.records
    sqlglot.parse_one("VACUUM secret", read="postgres")
    assert len(caplog.records) == 1


@pytest.mark.parametrize("row", ["Loud({'stock': values[0]})", "LoudTuple(values)"])
def test_no_method_of_a_row_or_of_the_parameters_runs(project, row):
    connect = DRIVERS["aiosqlite"][0]
    classes = """
def loud(self, *_):
    print("called")

Loud = type("Loud", (dict,), {"__getitem__": loud, "__missing__": loud, "keys": loud})
LoudTuple = type("LoudTuple", (tuple,), {"__getitem__": loud, "keys": loud})
"""
    body = f"db.row_factory = lambda cursor, values: {row}; "
    body += "await (await db.execute('SELECT stock FROM items WHERE id = 1')).fetchone(); "
    body += "await db.execute_fetchall('SELECT * FROM items')"
    assert found(project, DRIVER.format(module="aiosqlite", connect=connect) + classes, body) == []


def test_parameters_are_read_past_the_methods_of_their_class():
    class Lazy(dict):
        def __getitem__(self, name):
            raise AssertionError(name)

    (write,) = shape_of("UPDATE items SET stock = %(stock)s", "postgres").writes
    assert write.filled(None, Lazy(stock=3), True).values == {"stock": 3}
