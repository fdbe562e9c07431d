"""Races in SQL that a program sends through a driver itself."""

import pytest
from servers import postgres_folder  # noqa: F401 - fixtures
from storing import CHECK, DRIVERS, LOST, TABLES, driver, found

from awaitsan.finding import Store
from awaitsan.rules.stores import Change
from awaitsan.stores.naming import named_after
from awaitsan.stores.rows import Condition, Mutation, Selection, Table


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
    _, read, mark, arguments = DRIVERS[module]
    setup = driver(module) + "Q = 'SELECT stock FROM items WHERE id = 1'"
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
    mark = DRIVERS[module][2]
    body = f"name = {'str(0)' if is_racy else 'str(n)'}; {CURSORS[cursor]}; await both(); if not row:;     "
    body = f"{body}await db.execute({INSERTS[insert]})".replace("?", mark)
    body = body.replace("CURSOR", "await db.cursor()" if module == "aiosqlite" else "db.cursor()")
    host = "" if module == "aiosqlite" else request.getfixturevalue("postgres_folder")
    setup = driver(module)
    assert found(project, setup, body, HOST=host) == [(CHECK, "items.name")] * is_racy


READ_STOCK = "c = await db.cursor(); await c.execute('SELECT stock FROM items WHERE id = ?', (row,)); "
READ_STOCK += "(v,) = await c.fetchone(); await both(); "


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    "write",
    [
        "'UPDATE items SET stock = ? WHERE id = ?', (v - 1, row)",
        "'REPLACE INTO items (id, stock) VALUES (?, ?)', (row, v - 1)",
        "'INSERT OR REPLACE INTO items VALUES (?, ?, 5, NULL)', (row, v - 1)",
    ],
)
def test_a_value_from_a_cursor_goes_stale(project, write, is_racy):
    setup = driver("aiosqlite")
    body = f"row = {1 if is_racy else 'n'}; {READ_STOCK}await db.execute({write})"
    assert found(project, setup, body) == [(LOST, "items.stock")] * is_racy


COMPOSED = "sql.SQL('SELECT {} FROM items WHERE id = {} AND name <> {}').format(sql.Identifier('stock'), "
COMPOSED += 'sql.Placeholder(), sql.Literal("it\'s"))'
IN_POSTGRES = {
    "a composed statement": (
        f"(v,) = await (await db.execute({COMPOSED}, [row])).fetchone(); await both(); "
        "await db.execute('UPDATE items SET stock = %s WHERE id = %s', [v - 1, row])",
        (LOST, "items.stock"),
    ),
    "rows in an array": (
        "(v,) = await (await db.execute('SELECT stock FROM items WHERE id = %s', [row])).fetchone(); await both(); "
        "await db.execute('UPDATE items SET stock = %s WHERE id = ANY(%s::int[])', [v - 1, [row, 9]])",
        (LOST, "items.stock"),
    ),
    "an update that finds no row": (
        "done = await db.execute('UPDATE items SET stock = 1 WHERE price = %s', [row]); await both(); "
        "if not done.rowcount:;     await db.execute('INSERT INTO items (id, price) VALUES (%s, %s)', [n + 5, row])",
        (CHECK, "items.price"),
    ),
}


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("name", IN_POSTGRES)
def test_psycopg(project, postgres_folder, name, is_racy):  # noqa: F811
    body, expected = IN_POSTGRES[name]
    setup = driver("psycopg") + "from psycopg import sql"
    findings = found(project, setup, f"row = {1 if is_racy else 'n'}; {body}", HOST=postgres_folder)
    assert findings == [expected] * is_racy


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


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_write_that_waited_for_its_connection_came_after_the_read(project, postgres_folder, is_racy):  # noqa: F811
    setup = ONE_CONNECTION.replace("aiosqlite.connect('test.db')", DRIVERS["psycopg"][0]) + "import psycopg"
    body = f"name = {'str(0)' if is_racy else 'str(n)'}; {CURSORS['of the statement']}; if not row:;     "
    body = f"{body}await db.execute({INSERTS['named']}); await db.commit()".replace("?", "%s")
    assert found(project, setup, body, HOST=postgres_folder) == [(CHECK, "items.name")] * is_racy


TAKE_ONE = "(v,) = await (await db.execute('SELECT stock FROM items WHERE id = 1')).fetchone(); "
TAKE_ONE += "await db.execute('UPDATE items SET stock = ? WHERE id = 1', (v - 1,))"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{TAKE_ONE}; await db.commit()", [(LOST, "items.stock")]),
        (f"{TAKE_ONE}; await together.wait(); await db.rollback()", []),
        (f"await both(); {TAKE_ONE}; if n == 2:;     await db.commit()", []),
        (f"{TAKE_ONE}; await together.wait(); await db.commit()", [(LOST, "items.stock")]),
        (
            f"if n == 1:;     await db.execute('SAVEPOINT a'); await together.wait(); {TAKE_ONE}; "
            "await together.wait(); if n == 1:;     await db.execute('ROLLBACK TO a');     await db.commit()",
            [],
        ),
    ],
    ids=["at once", "rolled back", "in turn", "one commit", "back to a savepoint"],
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
    read = DRIVERS["aiosqlite"][1]
    setup = driver("aiosqlite") + "Q = 'SELECT stock FROM items WHERE id = 1'"
    assert found(project, setup, f"v = {read}; await both(); {writes}") == [(LOST, "items.stock")] * is_found
    assert bool(project.records("summary")[-1]["forgotten"]) != is_found


def test_no_method_of_a_cursor_runs(project, postgres_folder):  # noqa: F811
    connect = DRIVERS["psycopg"][0].replace("autocommit", "cursor_factory=Loud, autocommit")
    loud = "class Loud(psycopg.AsyncCursor):\n    __hash__ = __eq__ = lambda *_: print('called')"
    body = f"name = '0'; {CURSORS['of the statement']}; await both(); if not row:;     "
    body += f"await db.execute({INSERTS['named']})"
    setup = driver("psycopg", connect) + loud
    assert found(project, setup, body.replace("?", "%s"), HOST=postgres_folder) == [(CHECK, "items.name")]


@pytest.mark.parametrize(("size", "is_found"), [(256, True), (257, False)])
def test_an_array_that_is_left_out_is_counted(project, postgres_folder, size, is_found):  # noqa: F811
    body, expected = IN_POSTGRES["rows in an array"]
    body = "row = 1; " + body.replace("[row, 9]", f"[row] * {size}")
    setup = driver("psycopg")
    assert found(project, setup, body, HOST=postgres_folder) == [expected] * is_found
    assert bool(project.records("summary")[-1]["forgotten"]) != is_found


APPEND = """
from psycopg.errors import UniqueViolation

async def append(db):
    (last,) = await (await db.execute('SELECT MAX(id) FROM items')).fetchone()
    await both()
    await db.execute('INSERT INTO items (id) VALUES (%s)', [last + 1])

async def careless(db):
    await asyncio.gather(append(db), return_exceptions=True)

async def careful(db):
    with contextlib.suppress(UniqueViolation):
        await append(db)
"""


@pytest.mark.parametrize(("caller", "expected"), [("careless", [(CHECK, "items.id")]), ("careful", [])])
def test_any_caller_may_handle_a_number_that_is_refused(project, postgres_folder, caller, expected):  # noqa: F811
    setup = driver("psycopg") + APPEND
    assert found(project, setup, f"await {caller}(db)", HOST=postgres_folder) == expected


@pytest.mark.parametrize(("name", "expected"), [("'same'", []), ("str(n)", [(CHECK, "items.name")])])
@pytest.mark.parametrize("row", ["(id, price, name) VALUES (7, ?, ?)", "VALUES (7, ?1, ?1, ?2)"])
def test_the_time_of_a_cached_row_may_differ(project, row, name, expected):
    body = "if hit := await (await db.execute('SELECT name FROM items WHERE id = 7')).fetchone():;     return hit; "
    body += f"await both(); await db.execute('REPLACE INTO items {row}', (n, {name}))"
    assert found(project, driver("aiosqlite"), body) == expected


@pytest.mark.parametrize("other", [5, 6])
def test_rows_with_no_columns_are_described_by_their_values(other):
    table = Table(Store.SQL, "server", "items")
    read = Selection(table, (Condition("id", "eq", 7),), ("stock",), [])
    rows = [Mutation(table, Change.SET, {}, may_insert=True, unnamed=(7, stock, "a")) for stock in (5, other)]
    first, second = [named_after(row, [read]).values for row in rows]
    assert (repr(first) == repr(second)) == (other == 5)


@pytest.mark.parametrize(("test", "expected"), [("NOT price", [(CHECK, "items.price")]), ("stock", [])])
def test_a_column_may_be_tested_as_a_flag(project, test, expected):
    body = "await db.execute('UPDATE items SET price = 0 WHERE id = 1 AND price = 5'); await together.wait(); "
    body += f"if await (await db.execute('SELECT id FROM items WHERE {test} AND id = 1')).fetchone():;     "
    body += "await both();     await db.execute('UPDATE items SET price = 1 WHERE id = 1')"
    assert found(project, driver("aiosqlite"), body) == expected


def test_a_connection_may_be_closed_before_its_answer_is_taken(project):
    body = "async def stall():;     __import__('time').sleep(0.1); "
    body += "await asyncio.gather(db.execute('SELECT 1'), db.close(), stall())"
    assert found(project, driver("aiosqlite"), body) == []


LATE_COMMIT = """
async def commit_late(db):
    '''The answer to the commit is taken only after that to the write which was waiting for the lock.'''
    db._transport.pause_reading()
    asyncio.get_running_loop().call_later(0.3, db._transport.resume_reading)
    await db.execute("COMMIT")
"""


@pytest.mark.parametrize(("lock", "expected"), [("FOR UPDATE", []), ("", [(LOST, "items.stock")])])
def test_a_write_that_waited_for_a_row_lock_may_be_answered_first(project, postgres_folder, lock, expected):  # noqa: F811
    body = "if n == 2:;     await together.wait();     return await db.execute('UPDATE items SET stock = stock + 1'); "
    body += f"await db.execute('BEGIN'); v = await db.fetchval('SELECT stock FROM items WHERE id = 1 {lock}'); "
    body += "await together.wait(); await asyncio.sleep(0.2); "
    body += "await db.execute('UPDATE items SET stock = $1 WHERE id = 1', v - 1); await commit_late(db)"
    assert found(project, driver("asyncpg") + LATE_COMMIT, body, HOST=postgres_folder) == expected


SEEN = "v = await db.fetchval('SELECT stock FROM items WHERE id = 1'); await both(); "
SET = "await db.{}('UPDATE items SET stock = $1 WHERE id = 1{}', {})"
EMPTY = SET.format("execute", "", 0)
UPSERT = "await db.execute('INSERT INTO items {} VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET stock = {}', {})"
BY_KEY = "await db.execute('UPDATE items SET stock = CASE {} END WHERE id IN (1, 2)', v - 1)"
LOWER = SEEN + "value = (arrived[0] is asyncio.current_task()) + 1; if value < v:;     "
IN_ASYNCPG = {
    "an update that is fetched": (SEEN + SET.format("fetch", "", "v - 1"), LOST),
    "and gives its row": (SEEN + SET.format("fetchrow", " RETURNING id", "v - 1"), LOST),
    "and gives none": (SEEN + SET.format("fetch", " AND price = 0 RETURNING id", "v - 1"), None),
    "in a child": (
        SEEN
        + "async def put(link, stock):;     "
        + SET.format("execute", "", "stock")
        + "; await asyncio.gather(put(db, v - 1))",
        LOST,
    ),
    "in a child, unrelated": (
        SEEN
        + "async def put(link, stock):;     "
        + SET.format("execute", "", "stock")
        + "; await asyncio.gather(put(db, n))",
        None,
    ),
    "a mark": (SEEN + f"if v:;     await asyncio.sleep(0);     {EMPTY}", None),
    "a mark that is reported": (SEEN + f"if not v:;     return False; {EMPTY}; return True", CHECK),
    "a mark that refuses": (SEEN + f"if not v:;     raise LookupError; {EMPTY}", CHECK),
    "a mark for work": (SEEN + f"if v:;     await db.fetch('SELECT 1');     {EMPTY}", CHECK),
    "a mark that awaits it": (SEEN + "if v:;     " + SET.format("execute", "", "await db.fetchval('SELECT 0')"), CHECK),
    "a mark that calls for it": (SEEN + "if v:;     " + SET.format("execute", "", "len([print(end='')]) - 1"), CHECK),
    "a mark that is noted": (SEEN + f"won = {{}}; if v:;     {EMPTY};     won['it'] = True; return won", CHECK),
    "a mark with a bonus": (SEEN + "if v:;     " + EMPTY.replace("$1", "$1, price = price + 1"), CHECK),
    "a bound": (LOWER + SET.format("execute", "", "value"), CHECK),
    "a bound in the statement": (LOWER + SET.format("execute", " AND stock > $1", "value"), None),
    "a filter in the statement": (LOWER + SET.format("execute", " AND stock <> 99", "value"), CHECK),
    "another bound": (LOWER + SET.format("execute", " AND stock > 0", "value"), CHECK),
    "an upsert with a filter": (LOWER + UPSERT.format("(id, stock)", "$1 WHERE items.stock <> $1", "value"), CHECK),
    "an upsert": (LOWER + UPSERT.format("(id, stock)", "excluded.stock", "value"), CHECK),
    "an upsert with a bound": (LOWER + UPSERT.format("(id, stock)", "$1 WHERE items.stock > $1", "value"), None),
    "an upsert with no columns": (SEEN + UPSERT.format("", "excluded.stock", "v - 1"), LOST),
    "which the server computes": (LOWER + UPSERT.format("", "least(items.stock, excluded.stock)", "value"), None),
    "a value for each key": (SEEN + BY_KEY.format("id WHEN 1 THEN $1::int WHEN 2 THEN 0"), LOST),
    "for another key": (SEEN + BY_KEY.format("id WHEN 1 THEN stock - 1 WHEN 2 THEN $1::int"), None),
    "under a rival's ELSE": (
        SEEN
        + "if arrived[0] is asyncio.current_task():;     "
        + BY_KEY.format("WHEN id = 2 THEN $1::int ELSE stock + 5")
        + "; else:;     "
        + SET.format("execute", "", "v - 1"),
        LOST,
    ),
    "by what is there": (SEEN + BY_KEY.format("WHEN stock = 10 THEN $1::int ELSE stock"), None),
}


@pytest.mark.parametrize("name", IN_ASYNCPG)
def test_asyncpg(project, postgres_folder, name):  # noqa: F811
    body, kind = IN_ASYNCPG[name]
    assert found(project, driver("asyncpg"), body, HOST=postgres_folder) == [(kind, "items.stock")] * bool(kind)


@pytest.mark.parametrize(("step", "expected"), [("1", [(CHECK, "items.id")]), ("n", [])])
def test_a_next_number_in_an_insert_with_no_columns(project, postgres_folder, step, expected):  # noqa: F811
    setup = driver("asyncpg").replace(" PRIMARY KEY", "")
    body = "v = await db.fetchval('SELECT MAX(id) FROM items WHERE price = $1', 5); await both(); "
    body += f"await db.execute('INSERT INTO items VALUES ($1, 0, $2)', v + {step}, 5)"
    assert found(project, setup, body, HOST=postgres_folder) == expected


MODEL = """
class Column:
    def __get__(self, row, kind): return row.__dict__["stock"]
    def __set__(self, row, value): row.__dict__["stock"] = value

class Item:
    stock = Column()

    @classmethod
    async def load(cls, db):
        item = cls()
        _, item.stock = await (await db.execute("SELECT id, stock FROM items WHERE id = 1")).fetchone()
        return item

    async def save(self, db):
        await db.execute("UPDATE items SET stock = ? WHERE id = 1", [self.stock])
"""


@pytest.mark.parametrize(("change", "expected"), [("-= n", [(LOST, "items.stock")]), ("= n", [])])
def test_a_model_whose_columns_are_watched_descriptors(project, change, expected):
    setup = driver("aiosqlite") + MODEL
    assert (
        found(project, setup, f"item = await Item.load(db); await both(); item.stock {change}; await item.save(db)")
        == expected
    )


@pytest.mark.parametrize("constraint", ["", " UNIQUE"])
@pytest.mark.parametrize(
    ("name", "row", "handled", "is_racy"),
    [
        ("'x'", "n", "", True),
        ("str(n)", "n", "", False),
        ("'x'", "1", "", False),
        ("'x'", "n", "aiosqlite.IntegrityError", None),
    ],
)
def test_a_value_that_was_free_is_taken_by_an_update(project, constraint, name, row, handled, is_racy):
    body = f"name = {name}; {CURSORS['of the statement']}; await both(); if not row:;     "
    body += f"with contextlib.suppress({handled}):;         "
    body += f"await db.execute('UPDATE items SET name = ? WHERE id = ?', (name, {row}))"
    setup = driver("aiosqlite").replace("name text", f"name text{constraint}")
    assert found(project, setup, body) == [(CHECK, "items.name")] * (not constraint if is_racy is None else is_racy)


@pytest.mark.parametrize(("row", "expected"), [("1", [(CHECK, "items.name")]), ("n", [])])
def test_a_null_shows_that_a_write_on_its_way_came_later(project, postgres_folder, row, expected):  # noqa: F811
    read = f"(await db.fetchrow('SELECT name FROM items WHERE id = $1', {row}))[0]"
    body = f"{read}; await together.wait(); asyncio.get_running_loop().call_soon(__import__('time').sleep, 0.2); "
    body += f"if {read} is None:;     await db.execute('UPDATE items SET name = $1 WHERE id = $2', str(n), {row})"
    setup = driver("asyncpg").replace("'hush'", "NULL").replace("'b'", "NULL")
    assert found(project, setup, body, HOST=postgres_folder) == expected


@pytest.mark.parametrize(("name", "test", "is_racy"), [("x", "not count", True), ("hush", "count", False)])
def test_a_count_tells_whether_the_value_was_free(project, name, test, is_racy):
    body = f"(count,) = await (await db.execute('SELECT count(*) FROM items WHERE name = ?', ['{name}'])).fetchone(); "
    body += f"await both(); if {test}:;     await db.execute('UPDATE items SET name = ? WHERE id = ?', ('{name}', n))"
    assert found(project, driver("aiosqlite"), body) == [(CHECK, "items.name")] * is_racy


FLAGS = """
import decimal
from decimal import Decimal

def show_flags():
    for signal, is_set in decimal.getcontext().flags.items():
        if is_set:
            print(signal.__name__)
"""
LONG = "Decimal('0.123456789012345678901234567890123')"


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    ("test", "inside", "outside"),
    [
        ("= 9.99", "9.99", "9.98"),
        ("= 9.99", "Decimal('9.990')", "Decimal('NaN')"),
        ("< 9.99", "9.5", "9.99"),
        ("< 9.99", "Decimal('-Infinity')", "Decimal('sNaN')"),
        ("= -100", "-100", "100"),
        ("> -0.5", "Decimal('-0.25')", "Decimal('-0.50')"),
        ("IN (1.0, 2.5)", "1", "Decimal('1E+99999')"),
        ("= 0.123456789012345678901234567890123", LONG, LONG.replace("123')", "124')")),
    ],
)
def test_a_decimal_is_compared_by_its_value_and_sets_no_flag(project, postgres_folder, test, inside, outside, is_racy):  # noqa: F811
    setup = driver("psycopg").replace("price integer", "price numeric") + FLAGS
    body = f"row = await (await db.execute('SELECT id FROM items WHERE id > 2 AND price {test}')).fetchone(); "
    body += "await both(); if not row:;     await db.execute('INSERT INTO items (id, price) VALUES (%s, %s)', "
    body += f"[n + 5, {inside if is_racy else outside}]); show_flags()"
    findings = found(project, setup, body, HOST=postgres_folder)
    assert [kind for kind, _ in findings] == [CHECK] * is_racy


def test_a_literal_gives_the_task_no_decimal_context_that_its_children_would_share(project):
    program = """
        import aiosqlite, asyncio, decimal

        async def precision(digits):
            before = decimal.getcontext().prec
            decimal.getcontext().prec = digits
            return before

        async def main():
            async with aiosqlite.connect(":memory:") as db:
                await db.execute("CREATE TABLE items (price real)")
                await db.execute("INSERT INTO items VALUES (1.5), (-0.1234567890123456789)")
            print(await asyncio.gather(precision(3), precision(4)))

        asyncio.run(main())
    """
    assert project.watch(program) == "[28, 28]\n"


SHARED = """
lock, busy, has_written, is_over = asyncio.Lock(), asyncio.Lock(), asyncio.Event(), asyncio.Event()

async def prepare(prepare=prepare):
    global shared
    await prepare()
    shared = await {connect}

@contextlib.asynccontextmanager
async def transaction():
    if hasattr(shared, "transaction"):
        async with shared.transaction():
            yield
    else:
        await shared.execute("BEGIN")
        yield
        await shared.commit()

async def restock(row):
    await shared.execute(f"UPDATE items SET stock = stock + 1 WHERE id = {{row}}")

async def look(row):
    await shared.execute("SELECT 1 FROM items")

async def opener(step, joiner=None):
    async with lock, transaction():
        await step(1)
        has_written.set()
        await (asyncio.create_task(joiner(2)) if joiner else asyncio.sleep(0))
        async with busy:
            pass
    await is_over.wait()
    await shared.close()

async def other(step, lock=contextlib.nullcontext()):
    await has_written.wait()
    async with lock, busy:
        await step(2)
    is_over.set()
"""


@pytest.mark.parametrize("module", DRIVERS)
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("restock", "restock", [("shared-session", "a database session")]),
        ("restock", "restock, lock", []),
        ("restock", "look", []),
        ("look", "restock", []),
        ("restock, restock", "look, lock", []),
    ],
)
def test_a_write_inside_another_tasks_transaction(project, request, module, first, second, expected):
    setup = driver(module) + SHARED.format(connect=DRIVERS[module][0])
    host = "" if module == "aiosqlite" else request.getfixturevalue("postgres_folder")
    body = f"await together.wait(); await (opener({first}) if n == 1 else other({second}))"
    assert found(project, setup, body, HOST=host) == expected


def test_a_script_ends_the_transaction_before_it(project):
    setup = driver("aiosqlite") + SHARED.format(connect=DRIVERS["aiosqlite"][0])
    setup += "async def step(row): await restock(row); await shared.executescript('SELECT 1; BEGIN')"
    assert found(project, setup, "await together.wait(); await (opener(step) if n == 1 else other(restock))") == []
