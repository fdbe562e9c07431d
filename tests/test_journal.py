"""A search of the journal misses no write that a comparison with each would have found to conflict."""

import random
from types import SimpleNamespace

import pytest

from awaitsan.finding import Store
from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.accesses import Write
from awaitsan.stores.conflicts import are_apart, conflicts_of, may_claim_a_value, searches_for_conflicts
from awaitsan.stores.journal import Journal
from awaitsan.stores.rows import ALL, Condition, Mutation, Selection, Table

COLUMNS, VALUES, ACTORS = ["id", "name", "stock"], [1, 2, 2.0, "a", None, UNKNOWN], ["one", "two", "three"]


def row(chance, columns=COLUMNS):
    return {column: chance.choice(VALUES) for column in chance.sample(columns, chance.randrange(3))}


def where(chance):
    return tuple(Condition(name, chance.choice(["eq", "eq", "eq", "lt", ""]), to) for name, to in row(chance).items())


def write_to(table, tick, chance):
    is_sql = table.store is Store.SQL
    values = row(chance, COLUMNS if is_sql else [*COLUMNS, ALL])
    mutation = Mutation(table, chance.choice(list(Change)), values, where(chance) if is_sql else ())
    mutation.may_insert = is_sql and chance.random() < 0.2
    write = Write(SimpleNamespace(actor=chance.choice(ACTORS), access=SimpleNamespace(tick=tick)), mutation, [])
    write.tick = tick
    return write


def read_of(table, chance):
    rows = chance.choice([None, [], [row(chance)], [row(chance), row(chance)]])
    columns = chance.choice([(ALL,), ("id",), ("name", "stock")])
    return Selection(table, where(chance) if table.store is Store.SQL else (), columns, rows, found_none=rows == [])


@pytest.mark.parametrize("store", [Store.SQL, Store.REDIS])
def test_a_search_gives_each_conflicting_write_once_and_the_latest_first(store):
    chance, table, journal = random.Random(1), Table(store, "server", "items"), Journal([])
    conflicting = passed_over = 0
    for tick in range(1500):
        write, since = write_to(table, tick, chance), tick - chance.randrange(40)
        reads = [read_of(table, chance) for _ in range(chance.randrange(1, 3))]
        mine, actor = write.mutation, write.place.actor
        later = [other for other in journal.writes[::-1] if other.tick >= since and other.place.actor is not actor]
        assert list(journal.since(since, actor, [[]])) == later
        found = list(journal.since(since, actor, searches_for_conflicts(reads, write)))
        assert found == [other for other in later if other in found]
        for other in later:
            claims = [read for read in reads if may_claim_a_value(read, mine)]
            conflicts = [conflict for read in reads for conflict in conflicts_of(read, mine, other.mutation)]
            if are_apart(write, other):
                conflicts = [conflict for conflict in conflicts if claims and not conflict.column]
            assert other in found or not conflicts, (reads, mine, other.mutation)
            conflicting += bool(conflicts)
        passed_over += len(later) - len(found)
        journal.writes.append(write)
    assert conflicting > 200 and passed_over > 2000


BACKFILL = """
import asyncio, aiosqlite

async def fill(db, count):
    for first in range(0, count, 250):
        await db.executemany("INSERT INTO {table} VALUES (?, 0)", [(first + step,) for step in range(250)])
        await db.commit()

async def sell(db, has_read, other):
    ((stock,),) = await db.execute_fetchall("SELECT stock FROM items WHERE id = -1")
    has_read.set()
    await {wait}
    await db.execute("UPDATE items SET stock = ? WHERE id = -1", [stock - 1])
    await db.commit()

async def fill_later(db, has_read):
    await has_read.wait()
    await fill(db, {others})

async def main():
    async with aiosqlite.connect(":memory:") as db:
        await db.executescript("CREATE TABLE items AS SELECT -1 id, 5 stock; CREATE TABLE log (id, stock)")
        other = asyncio.create_task(fill_later(db, has_read := asyncio.Event()))
        await asyncio.gather(sell(db, has_read, other), other)

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("table", "wait", "others", "forgotten"),
    [("items", "other", 10_000, 1), ("log", "other", 10_000, 0), ("items", "fill(db, 10_000)", 0, 0)],
)
def test_only_a_dropped_write_of_another_task_to_that_table_is_counted(project, table, wait, others, forgotten):
    project.watch(BACKFILL.format(table=table, wait=wait, others=others))
    assert (project.findings(), project.records("summary")[-1]["forgotten"]) == ([], forgotten)


@pytest.mark.parametrize("is_racy", [True, False])
def test_the_first_read_in_the_test_of_a_while_is_replaced_like_any_other(project, is_racy):
    source = f"""
        import asyncio, aiosqlite

        async def rival(db, turns):
            while done := await turns.get():
                await db.executemany("INSERT INTO items VALUES (?, 0)", [[-1]] * 200)
                await db.execute("UPDATE items SET stock = stock + 9 WHERE id = {1 if is_racy else 2}")
                await db.commit(); done.set()

        async def sell(db, turns):
            page = 0
            while rows := await db.execute_fetchall("SELECT stock FROM items WHERE id = 1 AND id > ?", [page - 49]):
                page += 1
                turns.put_nowait(done := asyncio.Event()); await done.wait()
                await db.execute("UPDATE items SET stock = ? WHERE id = 1", [rows[0][0] - 1]); await db.commit()
            turns.put_nowait(None)

        async def main():
            async with aiosqlite.connect(":memory:") as db:
                await db.execute("CREATE TABLE items AS SELECT 1 id, 5 stock")
                await asyncio.gather(sell(db, turns := asyncio.Queue()), rival(db, turns))

        asyncio.run(main())
        """
    project.watch(source)
    assert (len(project.findings()), project.records("summary")[-1]["forgotten"]) == (is_racy, 0)
