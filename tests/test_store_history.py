"""A verdict on a store does not depend on what else its task, or a bystander, does there."""

import textwrap

import pytest
from servers import postgres_folder, redis_socket  # noqa: F401 - fixtures
from storing import CHECK, LOST, ORM, REDIS, driver, found

from awaitsan.stores.servers import server_at

SQLITE = "sqlite+aiosqlite:///test.db"
STOCK = [(LOST, "items.stock")]


@pytest.mark.parametrize(("change", "expected"), [("item.stock -= 1", STOCK), ("item.stock = n", [])])
@pytest.mark.parametrize("more", ["other.stock = 0", "reply.stock = 'reserved'", "reply.stock = 0"])
def test_another_object_with_an_attribute_of_that_name(project, change, more, expected):
    body = "item = await db.get(Item, 1); other = await db.get(Item, 2); reply = type('Reply', (), {})(); await both()"
    assert found(project, ORM, f"{body}; {change}; {more}; await db.commit()", URL=SQLITE) == expected


@pytest.mark.parametrize("before", ["reply.stock += 1", "other.stock = 9"])
def test_an_earlier_assignment_is_not_taken_for_this_one(project, before):
    body = "item = await db.get(Item, 1); other = await db.get(Item, 2); reply = type('Reply', (), {'stock': 0})()"
    change, expected = ("item.stock = 7.0 + n", []) if "reply" in before else ("item.stock -= 1", STOCK)
    assert found(project, ORM, f"{body}; await both(); {before}; {change}; await db.commit()", URL=SQLITE) == expected


def test_a_test_governs_only_the_row_that_is_added_under_it(project):
    body = "known = await db.scalar(select(Item).where(Item.name == 'ann')); await both()"
    body += "; if known is None: db.add(Item(name='first')); db.add(Item(name='ann')); await db.commit()"
    assert found(project, ORM, body, URL=SQLITE) == []


def test_a_mock_of_a_commit_is_called(project):
    source = """
        import sqlalchemy, unittest.mock
        with unittest.mock.patch.object(sqlalchemy.engine.Transaction, "commit") as commit:
            with sqlalchemy.create_engine("sqlite://").connect() as link:
                link.execute(sqlalchemy.text("SELECT 1")); link.commit()
        print(commit.call_count)
        """
    project.write("app.py", source)
    assert project.awaitsan("run", "app.py").stdout == "1\n"


def test_a_fresh_value_that_a_helper_merges_into_the_old_one(project, redis_socket):  # noqa: F811
    setup = REDIS + "async def merge(state, fresh): state['n'] = int(fresh)"
    body = "await db.setnx('n', 0); state = {'n': int(await db.get('n'))}; await both()"
    body += "; await merge(state, await db.get('n')); await db.set('n', state['n'] + 1)"
    assert found(project, setup, body, SOCKET=redis_socket) == []


def test_an_assignment_that_was_saved_long_ago_is_not_behind_a_later_write(project):
    sale = "item = await db.get(Item, 1); item.stock -= 1; await db.commit()"
    restock = "await db.execute(text('UPDATE items SET stock = :n WHERE id = 1'), {'n': 100 + n}); await db.commit()"
    setup = ORM + "turn = asyncio.Lock()"
    body = f"await turn.acquire(); {sale}; turn.release(); await both(); {restock}"
    assert found(project, setup, body, URL=SQLITE) == []


@pytest.mark.parametrize(("name", "expected"), [("'ann'", [(CHECK, "items.name")]), ("str(n)", [])])
@pytest.mark.parametrize("order", [1, -1])
def test_another_new_row_in_the_same_flush(project, name, order, expected):
    check = f"known = await db.scalar(select(Item).where(Item.name == {name})); await both()"
    additions = [f"if known is None: db.add(Item(name={name}))", "db.add(Item(name='guest'))"][::order]
    assert found(project, ORM, "; ".join([check, *additions, "await db.commit()"]), URL=SQLITE) == expected


@pytest.mark.parametrize(("value", "expected"), [("old + 1", 1), ("int(now) + 1", 0)])
def test_a_fresh_value_that_is_only_passed_on(project, redis_socket, value, expected):  # noqa: F811
    setup = REDIS + "async def publish(value): await asyncio.sleep(0)"
    body = "await db.setnx('n', 0); old = int(await db.get('n')); await both(); now = await db.get('n')"
    body += f"; await publish(now); await db.set('n', {value})"
    assert found(project, setup, body, SOCKET=redis_socket) == [(LOST, "Redis key 'n'")] * expected


@pytest.mark.parametrize(("value", "expected"), [("stock - 1", STOCK), ("n", [])])
def test_an_ignored_finding_on_another_column(project, value, expected):
    body = "((price, stock),) = await db.execute_fetchall('SELECT price, stock FROM items WHERE id = 1'); await both()"
    body += "; await db.execute('UPDATE items SET price = ? WHERE id = 1', [price + 1])  # awaitsan: ignore"
    body += f"; await db.execute('UPDATE items SET stock = ? WHERE id = 1', [{value}])"
    assert found(project, driver("aiosqlite"), body) == expected


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("RELEASE outer_one", STOCK), ("ROLLBACK TO outer_one", []), ("ROLLBACK TRANSACTION TO SAVEPOINT later", STOCK)],
)
def test_an_inner_savepoint_that_was_rolled_back_and_released(project, ending, expected):
    opening = ["BEGIN", "SAVEPOINT outer_one", 'SAVEPOINT "inner"', 'ROLLBACK TO "inner"', 'RELEASE SAVEPOINT "inner"']
    body = "((stock,),) = await db.execute_fetchall('SELECT stock FROM items WHERE id = 1'); await both()"
    body += f"; for statement in {opening}: await db.execute(statement)"
    body += "; await db.execute('UPDATE items SET stock = ? WHERE id = 1', [stock - 1])"
    body += f"; for statement in ['SAVEPOINT later', {ending!r}, 'COMMIT']: await db.execute(statement)"
    assert found(project, driver("aiosqlite"), body) == expected


def kinds_of(project, source):
    project.watch(textwrap.dedent(source))
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize("is_racy", [True, False])
def test_an_old_read_does_not_make_a_background_task_the_parents_own_work(project, redis_socket, is_racy):  # noqa: F811
    source = f"""
        import asyncio
        from redis.asyncio import Redis

        async def count(db, has_read):
            await has_read.wait(); await db.incr("n")

        async def main():
            async with Redis(unix_socket_path={redis_socket!r}) as db:
                await db.set("n", 0); await db.exists("n")
                background = asyncio.create_task(count(db, has_read := asyncio.Event()))
                old = int(await db.get("n"))
                if {is_racy}: has_read.set(); await background
                await db.set("n", old + 1)
                has_read.set(); await background

        asyncio.run(main())
        """
    assert kinds_of(project, source) == [LOST] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_write_to_another_row_after_a_commit_that_the_read_did_not_see(project, postgres_folder, is_racy):  # noqa: F811
    source = f"""
        import asyncio, asyncpg

        async def main():
            address = dict(host={postgres_folder!r}, user="test", database="postgres")
            mine, theirs = await asyncpg.connect(**address), await asyncpg.connect(**address)
            await mine.execute("DROP TABLE IF EXISTS items")
            await mine.execute("CREATE TABLE items AS SELECT generate_series(1, 2) id, 9 stock")
            may_read, has_read = asyncio.Event(), asyncio.Event()

            async def rival():
                async with theirs.transaction():
                    await theirs.execute("UPDATE items SET stock = 50 WHERE id = 1")
                    if {is_racy}: may_read.set(); await has_read.wait()
                may_read.set(); await has_read.wait()
                await theirs.execute("UPDATE items SET stock = 5 WHERE id = 2")

            async def sell():
                await may_read.wait()
                stock = await mine.fetchval("SELECT stock FROM items WHERE id = 1")
                has_read.set(); await other
                await mine.execute("UPDATE items SET stock = $1 WHERE id = 1", stock - 1)

            await asyncio.gather(other := asyncio.create_task(rival()), sell())

        asyncio.run(main())
        """
    assert kinds_of(project, source) == [LOST] * is_racy


ENGINES = """
import asyncio, os
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

paths = "test.db", os.path.abspath("test.db")
one, two = (create_async_engine(f"sqlite+aiosqlite:///{path}") for path in paths)

async def write(link, stock):
    await link.execute(text("UPDATE items SET stock = :stock WHERE id = 1"), {"stock": stock}); await link.commit()

async def main():
    async with one.connect() as first, two.connect() as second:
        await first.execute(text("CREATE TABLE items AS SELECT 1 AS id, 9 AS stock")); await first.commit()
        await scenario(first, second)
        os._exit(0)  # with both connections still open
"""


@pytest.mark.parametrize("is_racy", [True, False])
def test_connections_that_stay_open_and_spell_their_file_in_two_ways(project, is_racy):
    scenario = f"""
async def scenario(first, second):
    has_read = asyncio.Event()

    async def restock():
        if {is_racy}: await has_read.wait()
        await write(second, 50)

    other = asyncio.create_task(restock())
    if not {is_racy}: await other
    for _ in range(3):
        stock = await first.scalar(text("SELECT stock FROM items WHERE id = 1"))
        has_read.set(); await other
        await write(first, stock - 1)

asyncio.run(main())
"""
    project.write("app.py", ENGINES + scenario)
    assert "Traceback" not in project.awaitsan("run", "--report", "out.jsonl", "app.py").stderr
    assert project.records("summary")
    assert [finding["kind"] for finding in project.findings()] == [LOST] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_finished_child_does_not_hide_that_its_parent_uses_a_session(project, is_racy):
    source = f"""
        import asyncio
        from sqlalchemy import text
        from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

        async def main():
            async with AsyncSession(engine := create_async_engine({SQLITE!r})) as session:
                has_asked, is_over = asyncio.Event(), asyncio.Event()

                async def ask(): await session.execute(text("SELECT 1"))
                async def one():
                    await ask(); await asyncio.create_task(ask()); has_asked.set()
                    if {is_racy}: await is_over.wait()
                async def two():
                    await has_asked.wait(); await ask(); is_over.set()

                await asyncio.gather(one(), two())
            await engine.dispose()

        asyncio.run(main())
        """
    assert kinds_of(project, source) == ["shared-session"] * is_racy


@pytest.mark.parametrize(
    ("one", "other", "are_one"),
    [
        (("postgres", "/run/pg/", None, "shop"), ("postgres", "/run/pg/.s.PGSQL.5432", None, "shop"), True),
        (("postgres", "127.0.0.1", "5432", "shop"), ("postgres", "localhost", None, "shop"), True),
        (("postgres", "localhost", 5433, "shop"), ("postgres", "localhost", None, "shop"), False),
        (("redis", "cache", 6379, "0"), ("redis", "cache", None, 0), True),
        (("redis", "cache", 6379, 1), ("redis", "cache", 6379, 0), False),
    ],
)
def test_one_server_in_two_spellings(one, other, are_one):
    assert (server_at(*one) == server_at(*other)) is are_one


@pytest.mark.parametrize("is_racy", [True, False])
def test_an_engine_keeps_its_file_when_the_program_changes_its_folder(project, is_racy):
    scenario = f"""
async def scenario(first, second):
    os.mkdir("elsewhere"); os.chdir("elsewhere")
    async with one.connect() as third:
        if not {is_racy}: await asyncio.create_task(write(second, 50))
        has_read = asyncio.Event()

        async def sell():
            stock = await third.scalar(text("SELECT stock FROM items WHERE id = 1"))
            has_read.set(); await other
            await write(third, stock - 1)

        async def restock():
            await has_read.wait()
            if {is_racy}: await write(second, 50)

        await asyncio.gather(other := asyncio.create_task(restock()), sell())

asyncio.run(main())
"""
    engines = ENGINES.replace("    os._exit(0)", "await one.dispose(); await two.dispose()")
    assert kinds_of(project, engines + scenario) == [LOST] * is_racy


def test_a_cursor_of_a_closed_connection_gives_its_own_error(project, postgres_folder):  # noqa: F811
    source = f"""
        import asyncio, psycopg

        async def main():
            link = await psycopg.AsyncConnection.connect(host={postgres_folder!r}, user="test", dbname="postgres")
            cursor = link.cursor()
            await link.close()
            try:
                await cursor.execute("SELECT 1")
            except psycopg.OperationalError as error:
                print(error)

        asyncio.run(main())
        """
    assert project.watch(source) == "the connection is closed\n"
