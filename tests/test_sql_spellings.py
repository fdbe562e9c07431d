"""A race in SQL is found however its statements and its values are spelt. In each safe twin, the rows differ."""

import datetime

import pytest
from servers import postgres_folder, redis_socket  # noqa: F401 - fixtures
from storing import CHECK, LOST, REDIS, driver, found

from awaitsan.rules.case import UNKNOWN
from awaitsan.stores.shapes import Parameter
from awaitsan.stores.statements import shape_of
from awaitsan.stores.values import token_of

TYPES = """
import datetime, enum, ipaddress, uuid

Mixed, Plain = enum.StrEnum("Mixed", "k1 k2"), enum.Enum("Plain", "k1 k2")

class Loud(str):
    def __eq__(self, other):
        print("compared")
    def __hash__(self):
        print("hashed")

class Moment(datetime.datetime):
    pass

class Identifier(uuid.UUID):
    pass
"""
TABLE = """
async def prepare():
    async with connect() as db:
        await db.execute("DROP TABLE IF EXISTS keyed")
        await db.execute("CREATE TABLE keyed (k {kind}, v integer)")
        for r in (1, 2) if {has_rows} else ():
            await db.execute(f"INSERT INTO keyed VALUES ('{stored}', 5)")
"""
UUID = "00000000-0000-0000-0000-00000000000{r}"
KEYS = {
    "a StrEnum": ("text", "k{r}", "Mixed(f'k{r}')"),
    "an Enum": ("text", "k{r}", "Plain(r)"),
    "a subclass of str": ("text", "k{r}", "Loud(f'k{r}')"),
    "a number as text": ("integer", "{r}", "str(r) if n == 1 else r"),
    "a UUID with no dashes": ("uuid", UUID, "Identifier(int=r) if n == 1 else uuid.UUID(int=r).hex"),
    "a date as text": ("date", "2020-01-0{r}", "f'2020-01-0{r}' if n == 1 else datetime.date(2020, 1, r)"),
    "a subclass of datetime": ("timestamp", "2020-01-0{r}", "Moment(2020, 1, r)"),
    "an address": ("inet", "10.0.0.{r}", "ipaddress.ip_address(f'10.0.0.{r}')"),
    "a bytearray": ("bytea", "k{r}", "bytearray(b'k%d' % r)"),
    "an interval": ("interval", "{r} day", "datetime.timedelta(r)"),
}
ACTS = {
    LOST: "await db.execute('UPDATE keyed SET v = %s WHERE k = %s', [row[1] - 1, key])",
    CHECK: "if row is None:;     await db.execute('INSERT INTO keyed (k, v) VALUES (%s, 1)', [key])",
}


def kinds(project, setup, body, is_racy, **env):
    return [kind for kind, _ in found(project, setup, f"r = {1 if is_racy else 'n'}; {body}", **env)]


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("kind", ACTS)
@pytest.mark.parametrize("name", KEYS)
def test_a_key_is_what_the_server_gets(project, postgres_folder, name, kind, is_racy):  # noqa: F811
    column, stored, key = KEYS[name]
    setup = TYPES + driver("psycopg") + TABLE.format(kind=column, stored=stored, has_rows=kind == LOST)
    body = f"key = {key}; row = await (await db.execute('SELECT * FROM keyed WHERE k = %s', [key])).fetchone(); "
    assert kinds(project, setup, f"{body}await both(); {ACTS[kind]}", is_racy, HOST=postgres_folder) == [kind] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_uuid_of_asyncpg_is_that_of_the_standard_library(project, postgres_folder, is_racy):  # noqa: F811
    setup = TYPES + driver("asyncpg") + TABLE.format(kind="uuid", stored=UUID, has_rows=True)
    body = "row = await db.fetchrow('SELECT * FROM keyed WHERE k = $1', uuid.UUID(int=r)); await both(); "
    body += "await db.execute('UPDATE keyed SET v = $1 WHERE k = $2', row['v'] - 1, row['k'])"
    assert kinds(project, setup, body, is_racy, HOST=postgres_folder) == [LOST] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("key", ["Mixed(f'k{r}')", "memoryview(b'k%d' % r)"])
def test_a_redis_key_is_what_the_server_gets(project, redis_socket, key, is_racy):  # noqa: F811
    body = f"key = {key} if n == 1 else f'k{{r}}'; v = int(await db.get(key) or 0); await both(); "
    assert (
        kinds(project, TYPES + REDIS, body + "await db.set(key, v + 1)", is_racy, SOCKET=redis_socket)
        == [LOST] * is_racy
    )


SHOP = """
async def prepare():
    async with connect() as db:
        for statement in [
            "DROP TABLE IF EXISTS items", "DROP TABLE IF EXISTS owners", "DROP TABLE IF EXISTS loans",
            "CREATE TABLE items (shop integer, id integer, stock integer, name text, owner integer, note text, "
            "CONSTRAINT one PRIMARY KEY (shop, id))",
            "CREATE TABLE owners (id integer, email text)", "CREATE TABLE loans (owner integer, days integer)",
            "INSERT INTO items VALUES (7, 1, 10, 'N1', 11, 'a'), (7, 2, 10, 'N2', 12, 'a')",
            "INSERT INTO owners VALUES (11, 'e1'), (12, 'e2')",
        ]:
            await db.execute(statement)
"""
READ, WRITE = "SELECT stock FROM items WHERE id = %(id)s", "UPDATE items SET stock = %(new)s WHERE id = %(id)s"
GIVEN = "given = {'id': r, 'name': f'n{r}', 'email': f'e{r}', 'owner': 10 + r, 'own': n}; "
JOIN = "FROM items JOIN owners o ON o.id = owner"
CONDITIONS = {
    "a function": "shop = 7 AND lower(name) = lower(%(name)s)",
    "a pattern": "name ILIKE %(name)s",
    "a cast": "id::text = %(id)s::text",
    "a subquery": "owner = (SELECT id FROM owners WHERE email = %(email)s)",
    "not distinct": "id IS NOT DISTINCT FROM %(id)s",
    "a pair": "(shop, id) = (7, %(id)s)",
    "after a comment": "/* it's */ id = %(id)s AND note <> ''",
    "after dollar quotes": "note <> $$it's$$ AND id = %(id)b AND note <> ''",
    "after a question mark": "NOT '{}'::jsonb ? 'a' AND id = %(id)s",
}
READS = {
    "with a default": "SELECT COALESCE(stock, 0) FROM items WHERE id = %(id)s",
    "cast": "SELECT stock::int FROM items WHERE id = %(id)s",
    "in an expression": "SELECT stock - 1 FROM items WHERE id = %(id)s",
    "through WITH": f"WITH items AS ({READ}) SELECT * FROM items",
    "as a subquery": f"SELECT ({READ})",
    "under other names": "SELECT a.s FROM (SELECT stock AS s FROM items WHERE id = %(id)s LIMIT 1) a, owners",
    "an alias in capitals": "SELECT I.stock FROM items i WHERE I.id = %(id)s",
    "unqualified in a join": f"SELECT stock {JOIN} WHERE items.id = %(id)s",
    "picked in an ON": "SELECT i.stock FROM owners o JOIN items i ON i.id = %(id)s",
}
WRITES = {
    "a pair of columns": "UPDATE items SET (stock, note) = (%(new)s, 'a') WHERE id = %(id)s",
    "only if given": "UPDATE items SET stock = COALESCE(%(new)s, stock) WHERE id = %(id)s",
    "inside WITH": f"WITH done AS ({WRITE} RETURNING id) SELECT count(*) FROM done",
    "from VALUES": "UPDATE items SET stock = v.n FROM (VALUES (%(id)s, %(new)s)) v (k, n) WHERE id = v.k",
    "on a constraint": "INSERT INTO items (shop, id, stock, owner) VALUES (7, %(id)s, %(new)s, %(own)s) "
    "ON CONFLICT ON CONSTRAINT one DO UPDATE SET stock = excluded.stock",
}
UPDATES = {
    **{
        name: (f"SELECT stock FROM items WHERE {test}", f"UPDATE items SET stock = %(new)s WHERE {test}")
        for name, test in CONDITIONS.items()
    },
    **{name: (read, WRITE) for name, read in READS.items()},
    **{name: (READ, write) for name, write in WRITES.items()},
    "not null": ("SELECT stock, note FROM items WHERE id = %(id)s", f"{WRITE} AND note IS NOT NULL"),
    "picked through a join": (
        "SELECT i.stock FROM owners o JOIN items i ON i.owner = o.id WHERE o.id = %(owner)s",
        "UPDATE items SET stock = %(new)s WHERE owner = %(owner)s",
    ),
}


def running(read, write):
    body = f"row = await (await db.execute({read!r}, given)).fetchone(); await both(); "
    return f"{GIVEN}{body}{write}"


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("name", UPDATES)
def test_a_lost_update(project, postgres_folder, name, is_racy):  # noqa: F811
    read, write = UPDATES[name]
    body = running(read, f"await db.execute({write!r}, given | {{'new': row[0] - 1}})")
    assert kinds(project, driver("psycopg") + SHOP, body, is_racy, HOST=postgres_folder) == [LOST] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    ("read", "index"),
    [
        (f"SELECT * {JOIN} WHERE email = %(email)s", 2),
        ("SELECT o.*, i.* FROM owners o JOIN items i ON o.id = i.owner WHERE email = %(email)s", 4),
    ],
)
def test_two_tables_of_a_star_have_a_column_of_one_name(project, postgres_folder, read, index, is_racy):  # noqa: F811
    body = running(read, f"await db.execute({WRITE!r}, given | {{'new': row[{index}] - 1}})")
    assert kinds(project, driver("psycopg") + SHOP, body, is_racy, HOST=postgres_folder) == [LOST] * is_racy


@pytest.mark.parametrize(("theirs", "expected"), [("n", [LOST]), ("None", [])])
def test_a_default_of_the_old_value_writes_nothing(project, postgres_folder, theirs, expected):  # noqa: F811
    new = f"row[0] - 1 if asyncio.current_task() is arrived[1] else {theirs}"
    body = running(READ, f"await db.execute({WRITES['only if given']!r}, given | {{'new': {new}}})")
    assert kinds(project, driver("psycopg") + SHOP, body, True, HOST=postgres_folder) == expected


@pytest.mark.parametrize(("change", "expected"), [(1, [LOST]), (0, [])])
def test_a_row_may_be_a_dict(project, postgres_folder, change, expected):  # noqa: F811
    setup = driver("psycopg").replace("autocommit=True", "autocommit=True, row_factory=psycopg.rows.dict_row") + SHOP
    body = running(READ, f"await db.execute({WRITE!r}, given | {{'new': row['stock'] - {change}}})")
    assert kinds(project, setup, body, True, HOST=postgres_folder) == expected


LEND = "INSERT INTO loans (owner, days) VALUES (%(owner)s, %(id)s * 0 + 1)"
INSERTS = {
    "unqualified in a join": ("SELECT 1 FROM loans JOIN owners ON true WHERE owner = %(owner)s", LEND),
    "picked through a join": ("SELECT 1 FROM loans l JOIN owners o ON o.id = l.owner WHERE o.email = %(email)s", LEND),
    "two joins away": (
        "SELECT 1 FROM loans l JOIN owners o ON o.id = l.owner JOIN items i ON i.owner = o.id WHERE i.id = %(id)s",
        LEND,
    ),
    "between": ("SELECT 1 FROM loans WHERE owner BETWEEN 11 AND 11", LEND),
    "selected from VALUES": (
        "SELECT 1 FROM loans WHERE owner = %(owner)s",
        "INSERT INTO loans (owner) SELECT p0::int FROM (VALUES (0, 0), (%(owner)s, 1)) AS v (p0, rank) ORDER BY rank",
    ),
}


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("name", INSERTS)
def test_a_check_before_an_insert(project, postgres_folder, name, is_racy):  # noqa: F811
    read, write = INSERTS[name]
    body = running(read, f"if not row:;     await db.execute({write!r}, given)")
    assert kinds(project, driver("psycopg") + SHOP, body, is_racy, HOST=postgres_folder) == [CHECK] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("both_read", [True, False])
def test_the_key_of_a_replace_may_have_two_columns(project, both_read, is_racy):
    read = "(await db.execute_fetchall('SELECT stock FROM items WHERE shop = @shop AND id = $id', given))[0][0]"
    body = f"given = {{'shop': 7, 'id': r}}; v = {read} if {both_read} or n == 1 else 3; "
    body += (
        "await asyncio.sleep(0); " if both_read else "while n == 1 and not arrived:;     await asyncio.sleep(0.001); "
    )
    body += "await both(); await db.execute('REPLACE INTO items (shop, id, stock) VALUES (7, ?, ?)', (r, v - 1))"
    assert kinds(project, driver("aiosqlite") + SHOP, body, is_racy) == [LOST] * is_racy


@pytest.mark.parametrize(
    ("dialect", "first", "second"), [("postgres", "%b", "%t"), ("sqlite", "?", "?"), ("mysql", "%s", "%s")]
)
def test_a_mark_in_a_comment_is_no_parameter(dialect, first, second):
    (write,) = shape_of(f"/* {first} */ UPDATE t SET a = {first} /* it's */ WHERE b = {second}", dialect).writes
    assert (write.values, write.tests[0].term) == ({"a": Parameter(0)}, Parameter(1))


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_limit_through_a_join_counts_the_rows_of_several_parents(project, postgres_folder, is_racy):  # noqa: F811
    read = "SELECT count(*) FROM loans l JOIN items i ON i.owner = l.owner WHERE i.shop = %(shop)s"
    body = f"given = {{'shop': 6 + r}}; row = await (await db.execute({read!r}, given)).fetchone(); await both(); "
    body += "if row[0] < 1:;     await db.execute('INSERT INTO loans (owner) VALUES (%s)', [10 + n])"
    assert kinds(project, driver("psycopg") + SHOP, body, is_racy, HOST=postgres_folder) == [CHECK] * is_racy


ROW = (
    "async with db.execute('SELECT id, stock FROM items WHERE id = 1') as cursor:;     row = await cursor.fetchone(); "
)
ROWS = "rows = await db.execute_fetchall('SELECT stock, id FROM items WHERE id = 1'); "
AT_ONCE = "key, old = await (await db.execute('SELECT id, stock FROM items WHERE id = 1')).fetchone(); "
LONE = "((stock,),) = await db.execute_fetchall('SELECT stock FROM items WHERE id = 1'); "
SET = "await both(); await db.execute('UPDATE items SET stock = ? WHERE id = ?', ({}))"
TAKEN = {
    "only its id": (ROW + SET.format("n, row[0]"), []),
    "its value": (ROW + SET.format("row[1] - 1, row[0]"), [LOST]),
    "a test of its id": (ROW + "if row[0] != 1:;     return; " + SET.format("n, 1"), []),
    "a test of its value": (ROW + "if row[1] != 10:;     return; " + SET.format("n, 1"), [CHECK]),
    "its id, unpacked": (ROW + "key, old = row; " + SET.format("n, key"), []),
    "its value, unpacked": (ROW + "key, old = row; " + SET.format("old - 1, key"), [LOST]),
    "its id, unpacked at once": (AT_ONCE + SET.format("n, key"), []),
    "its value, unpacked at once": (AT_ONCE + SET.format("old - 1, key"), [LOST]),
    "from a call that is given the row": (ROW + "old, key = reversed(row); " + SET.format("old - 1, key"), [LOST]),
    "two rows, unpacked": (
        ROWS.replace("id = 1", "id < 3") + "(_, _), (old, _) = rows; " + SET.format("old - 1, 2"),
        [LOST],
    ),
    "the first of the rows": (
        ROWS + "row = rows[0] if rows else None; if row is None:;     return; " + SET.format("n, 1"),
        [],
    ),
    "a test in the first of the rows": (ROWS + "if rows[0][0] != 10:;     return; " + SET.format("n, 1"), [CHECK]),
    "a flag": (ROW + SET.format("0, 1").replace("; ", "; if row[1]:;     "), []),
    "only if it differs": (ROW + SET.format("n, row[0]").replace("; ", "; if row[1] != n:;     "), []),
    "only if it is lower": (ROW + SET.format("n, row[0]").replace("; ", "; if n < row[1]:;     "), [CHECK]),
    "a later test too": (ROW + LONE + SET.format("row[1] - 1, 1").replace("; ", "; if stock:;     "), [LOST]),
}


@pytest.mark.parametrize("name", TAKEN)
def test_a_column_may_be_taken_by_its_index(project, name):
    body, expected = TAKEN[name]
    assert kinds(project, driver("aiosqlite"), body, True) == expected


@pytest.mark.parametrize(
    ("test", "value", "expected"),
    [("old is None", "n", []), ("not old", "n", [CHECK]), ("old is None", "None", [CHECK])],
)
def test_a_lone_value_may_only_show_that_its_row_is_there(project, postgres_folder, test, value, expected):  # noqa: F811
    body = f"old = await db.fetchval('SELECT stock FROM items WHERE id = 1'); if {test}:;     return; await both(); "
    body += f"await db.execute('UPDATE items SET stock = $1, price = 0 WHERE id = 1', {value})"
    assert kinds(project, driver("asyncpg"), body, True, HOST=postgres_folder) == expected


def test_a_time_zone_of_the_program_is_not_asked():
    class Zone(datetime.tzinfo):
        def utcoffset(self, moment):
            raise AssertionError

    moments = [datetime.datetime(2020, 1, 1, tzinfo=zone) for zone in (Zone(), datetime.UTC)]
    assert set(map(token_of, moments)) == {UNKNOWN, moments[1]}


def test_a_column_is_followed_once_through_a_query_that_is_named_many_times():
    levels = [f"c{level} AS (SELECT * FROM {', '.join([f'c{level - 1}'] * 200)})" for level in (1, 2, 3)]
    (read,) = shape_of(f"WITH c0 AS (SELECT * FROM t), {', '.join(levels)} SELECT a FROM c3", "").reads
    assert (read.table, read.positions) == ("t", {"a": 0})
