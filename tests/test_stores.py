"""Races through SQLAlchemy and in files, and what the hooks on all stores leave alone."""

import pytest
import sqlglot
from servers import postgres_folder  # noqa: F401 - fixtures
from storing import CHECK, LOST, ORM, TABLES, driver, found

from awaitsan.stores.shapes import Shape
from awaitsan.stores.statements import shape_of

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
    "a tested column": (GET + "if item.price == 5:;     item.price = n; await db.commit()", (CHECK, "items.price")),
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
    "the next number": (
        "last = await db.scalar(select(func.max(Item.price))); await both(); "
        "db.add(Item(id=n + 5, price=last + 1)); await db.commit()",
        (CHECK, "items.price"),
    ),
    "the number after the last row's": (
        "last = await db.scalar(select(Item).order_by(Item.price.desc()).limit(1)); await both(); "
        "db.add(Item(id=n + 5, price=last.price + 1)); await db.commit()",
        (CHECK, "items.price"),
    ),
    "the current number": (
        "last = await db.scalar(select(func.max(Item.price))); await both(); "
        "db.add(Item(id=n + 5, price=last)); await db.commit()",
        None,
    ),
    "the next number, from the server": (
        "new = await db.scalar(select(func.max(Item.price) + 1)); await both(); "
        "db.add(Item(id=n + 5, price=new)); await db.commit()",
        (CHECK, "items.price"),
    ),
    "numbers of their own": (
        "last = await db.scalar(select(func.max(Item.price))); await both(); "
        "db.add(Item(id=n + 5, price=last + n)); await db.commit()",
        None,
    ),
    "a number that owes nothing to the highest": (
        "await db.scalar(select(func.max(Item.price))); await both(); "
        "db.add(Item(id=n + 5, price=6)); await db.commit()",
        None,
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


FILES = """
import aiofiles, anyio, json, pathlib, tempfile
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
    **{
        f"mkstemp and {value}": (
            f"v = load(); await both(); fd, name = tempfile.mkstemp(dir='.'); os.write(fd, b'%d' % ({value})); "
            "os.close(fd); os.replace(name, path)",
            value != "n",
        )
        for value in ("v + 1", "n")
    },
    "pathlib": ("v = path.read_text(); await both(); path.write_text(v + '1')", True),
    "appended": ("v = path.read_text(); await both(); with path.open('a') as f:;     f.write(v)", False),
    "another file": ("v = path.read_text(); await both(); pathlib.Path(str(n)).write_text(v)", False),
    "on threads": ("v = await asyncio.to_thread(load); await both(); await asyncio.to_thread(save, v + 1)", True),
    "bound methods on threads": (
        "v = await asyncio.to_thread(path.read_text); await both(); await asyncio.to_thread(path.write_text, v + '1')",
        True,
    ),
    "read again on a thread": (
        "v = path.read_text(); await both(); path.write_text(await asyncio.to_thread(path.read_text) + v)",
        False,
    ),
    "in one expression": ("path.write_text(path.read_text() + str(await both()))", True),
    "in an executor": (
        "loop = asyncio.get_running_loop(); "
        "v = await loop.run_in_executor(None, load); await both(); await loop.run_in_executor(None, save, v + 1)",
        True,
    ),
    "also for reading": ("v = load(); await both(); with open(path, 'wb+') as f:;     f.write(b'%d' % v)", True),
    **{
        f"{way} {'stale' if is_racy else 'own'}": (
            f"v = load(); await both(); {lines.format('v + 1' if is_racy else 'n')}",
            is_racy,
        )
        for is_racy in (True, False)
        for way, lines in {
            "replace": "new = path.with_suffix('.new'); new.write_text(str({})); new.replace(path)",
            "os.rename": "with open('new', 'w') as f:;     json.dump({}, f); os.rename('new', path)",
            "temporary file": "with tempfile.NamedTemporaryFile('w', dir='.', delete=False) as f:; "
            "    json.dump({}, f); os.replace(f.name, path)",
        }.items()
    },
    "not there yet": (
        "path = pathlib.Path('f'); v = path.read_text() if path.exists() else ''; await both(); "
        "path.write_text(v + '1')",
        True,
    ),
    "only tested": ("path = pathlib.Path('f'); v = path.exists(); await both(); path.write_text(str(v))", False),
    "loaded once for all children": (
        "async def add(done, key):;     await asyncio.sleep(0);     done.append(key);     save(len(done)); "
        "if n == 1:;     done = [load()];     await asyncio.gather(add(done, 1), add(done, 2))",
        False,
    ),
    "each child makes its own from it": (
        "async def add(done, key):;     await asyncio.sleep(0);     save(len([*done, key])); "
        "if n == 1:;     done = [load()];     await asyncio.gather(add(done, 1), add(done, 2))",
        True,
    ),
    "tested again": ("v = path.read_text(); await both(); path.write_text(v + '1' if path.exists() else '')", True),
    "filled on a miss": (
        "path = pathlib.Path('f'); hit = path.exists(); v = path.read_text() if hit else str(await both()); "
        "if not hit:;     path.write_text(v)",
        False,
    ),
    "logged before a rename": (
        "pathlib.Path(str(n)).write_text('1'); v = load(); await both(); with open('log', 'a') as f:; "
        "    f.write(str(v)); os.replace(str(n), path)",
        False,
    ),
    "read later than it was asked for": (
        "read = asyncio.to_thread(path.read_text); await both(); path.write_text(await read + '1')",
        False,
    ),
    "a local that has the name of a module": (
        "os = path; v = path.read_text(); await both(); os.write_text(v + '1')",
        True,
    ),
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
        assert "work" in [frame["function"].partition(".")[0] for frame in (finding["then"], *finding["then"]["stack"])]
        assert any(word in finding["suspended"]["source"] for word in ("await", "async with"))
    assert "secret" not in (project.root / "out.jsonl").read_text()


def test_what_is_given_to_a_method_called_move_is_not_asked_anything(project):
    source = """
        import asyncio

        class Loud(type):
            def __getattribute__(cls, name):
                print(name)
                return super().__getattribute__(name)

        class Piece(metaclass=Loud):
            __module__ = property(print)

            def move(self, other):
                pass

        async def main():
            Piece().move(Piece())

        asyncio.run(main())
    """
    assert project.watch(source) == ""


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
    classes = """
def loud(self, *_):
    print("called")

Loud = type("Loud", (dict,), {"__getitem__": loud, "__missing__": loud, "keys": loud})
LoudTuple = type("LoudTuple", (tuple,), {"__getitem__": loud, "keys": loud})
"""
    body = f"db.row_factory = lambda cursor, values: {row}; "
    body += "await (await db.execute('SELECT stock FROM items WHERE id = 1')).fetchone(); "
    body += "await db.execute_fetchall('SELECT * FROM items')"
    assert found(project, driver("aiosqlite") + classes, body) == []


def test_parameters_are_read_past_the_methods_of_their_class():
    class Lazy(dict):
        def __getitem__(self, name):
            raise AssertionError(name)

    (write,) = shape_of("UPDATE items SET stock = %(stock)s", "postgres").writes
    assert write.filled(None, Lazy(stock=3), True).values == {"stock": 3}


JOBS = """
import asyncio, threading, time
from sqlalchemy import create_engine, text

engine, both_have_read = create_engine("sqlite:///test.db", isolation_level="AUTOCOMMIT"), threading.Barrier(2)

def run(statement, **given):
    with engine.connect() as db:
        result = db.execute(text(statement), given)
        return result.scalar() if result.returns_rows else None

def save(row, stock):
    run("UPDATE items SET stock = :stock WHERE id = :row", row=row, stock=stock)

def sell(row, pause):
    stock = run("SELECT stock FROM items WHERE id = :row", row=row)
    both_have_read.wait()
    time.sleep(pause)
    save(row, stock - 1)

async def sell_from_the_task(row, pause):
    stock = run("SELECT stock FROM items WHERE id = :row", row=row)
    await asyncio.sleep(pause)
    await asyncio.gather(asyncio.to_thread(save, row, stock - 1))

async def main():
    for statement in {tables}:
        run(statement)
    await asyncio.gather({call}1, 0), {call}{row}, 0.2))

asyncio.run(main())
"""


@pytest.mark.parametrize("row", [1, 2])
@pytest.mark.parametrize("call", ["asyncio.to_thread(sell, ", "sell_from_the_task("])
def test_a_job_that_is_all_of_its_task(project, call, row):
    project.watch(JOBS.format(tables=TABLES, call=call, row=row))
    assert [finding["state"] for finding in project.findings()] == ["items.stock"] * (row == 1)


@pytest.mark.parametrize("second", ["bump()", "asyncio.sleep(0)"])
def test_to_wait_for_the_lock_around_a_window_in_a_store_contends_for_it(project, second):
    project.write(
        "main.py",
        f"""
        import asyncio, pathlib

        lock, path = asyncio.Lock(), pathlib.Path("count")

        async def bump():
            async with lock:
                count = int(path.read_text())
                await asyncio.sleep(0)
                path.write_text(str(count + 1))

        async def main():
            path.write_text("0")
            await asyncio.gather(bump(), {second})

        asyncio.run(main())
        """,
    )
    run = project.awaitsan("run", "main.py")
    assert run.returncode == 0 and f"1 suspended and {int(second == 'bump()')} contended" in run.stderr


@pytest.mark.parametrize(("error", "is_racy"), [("IntegrityError", False), ("OSError", True)])
def test_a_violation_may_be_handled_through_an_alias(project, error, is_racy):
    body = ADD + "with contextlib.suppress(*TAKEN):;     await db.commit()"
    findings = found(project, ORM + f"TAKEN = {error}, EOFError", body, URL="sqlite+aiosqlite:///test.db")
    assert [kind for kind, _ in findings] == [CHECK] * is_racy


MANAGERS = """
@contextlib.contextmanager
def plain():
    try:
        yield
    except {0}:
        pass

@contextlib.asynccontextmanager
async def saving(db):
    try:
        yield
    except {0}:
        await db.rollback()

@contextlib.contextmanager
def tidy():
    try:
        yield
    except {0}:
        raise

def on(error):
    return error

def if_not_on(error):
    return OSError

def documented(error):
    return on

def retrying(retry):
    yield contextlib.suppress(retry)

def retried(retry):
    def decorate(function):
        async def attempt():
            with contextlib.suppress(retry):
                await function()
        return attempt
    return decorate
"""
CHECK_AND_ADD = "; ".join(f"    {line}" for line in (ADD + "await db.commit()").split("; "))


@pytest.mark.parametrize(("error", "is_racy"), [("IntegrityError", False), ("OSError", True)])
@pytest.mark.parametrize(
    "body",
    [
        ADD + "with plain():;     await db.commit()",
        ADD + "async with saving(db):;     await db.commit()",
        "for attempt in retrying(retry=on(ERROR)):;   with attempt:; " + CHECK_AND_ADD,
        "@retried(retry=on(ERROR)); async def add():; " + CHECK_AND_ADD + "; await add()",
    ],
)
def test_a_violation_may_be_handled_by_a_manager_or_a_retry(project, body, error, is_racy):
    setup, body = ORM + MANAGERS.format(error), body.replace("ERROR", error)
    findings = found(project, setup, body, URL="sqlite+aiosqlite:///test.db")
    assert [kind for kind, _ in findings] == [CHECK] * is_racy


@pytest.mark.parametrize(
    "body",
    [
        ADD + "with tidy():;     await db.commit()",
        "@retried(if_not_on(IntegrityError)); async def add():; " + CHECK_AND_ADD + "; await add()",
        "@documented(IntegrityError); async def add():; " + CHECK_AND_ADD + "; await add()",
    ],
)
def test_a_violation_that_is_only_named_there_is_not_handled(project, body):
    findings = found(project, ORM + MANAGERS.format("IntegrityError"), body, URL="sqlite+aiosqlite:///test.db")
    assert findings == [(CHECK, "items.id")]


def test_the_report_shows_the_assignment_that_a_commit_sends(project):
    assert found(project, ORM, GET + "item.stock -= 1; await db.commit()", URL="sqlite+aiosqlite:///test.db")
    assert project.findings()[0]["assigned"]["source"] == "item.stock -= 1"
    for form in ("text", "html", "sarif"):
        assert "assigns" in project.awaitsan("report", "out.jsonl", "--format", form).stdout
