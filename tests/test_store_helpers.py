"""An application reaches its store through one pair of helpers. Each function that races there is a bug of its own."""

import json

import pytest
from storing import LOST, ORM, driver, found

IGNORE = "  # awaitsan: ignore"
AGAIN = """
async def in_turn(db, *handlers):
    for handler in handlers:
        await together.wait()
        await handler(db)
"""
QUERIES = f"""{driver("aiosqlite")}{AGAIN}
async def fetch(db, query): return (await db.execute_fetchall(query))[0][0]
async def run(db, query, *values): await db.execute(query, values)

async def sell(db):
    stock = await fetch(db, "SELECT stock FROM items WHERE id = 1")  # read
    await together.wait()
    await run(db, "UPDATE items SET stock = ? WHERE id = 1", stock - 1)  # write
    return stock

async def restock(db):
    stock = await fetch(db, "SELECT stock FROM items WHERE id = 2")
    await together.wait()
    await run(db, "UPDATE items SET stock = ? WHERE id = 2", stock + 1)

async def restock_safely(db):
    await fetch(db, "SELECT stock FROM items WHERE id = 2")
    await together.wait()
    await run(db, "UPDATE items SET stock = stock + 1 WHERE id = 2")

async def sell_by_phone(db): return await sell(db)
"""
OBJECTS = f"""{ORM}{AGAIN}
async def load(db):
    item = await db.get(Item, 1)
    await together.wait()
    return item

async def save(db): await db.commit()

async def take(item):
    item.stock -= 1  # assignment

async def put(item):
    item.stock += 1

class Stocked:
    def change(self, amount): self.stock += amount

Item.change = Stocked.change

async def take_by_method(item):
    item.change(-1)  # method

async def put_by_method(item):
    item.change(1)

def update(item, **values):
    for name, value in values.items(): setattr(item, name, value)

async def put_by_helper(item):
    update(item, stock=item.stock + 1)

async def fill_by_helper(item):
    update(item, stock=item.id + id(item) % 1000)

async def keep_by_helper(item):
    update(item, stock=dict(stock=id(item) % 1000).get("stock", item.stock))

class Till:
    def __init__(self, item): self.item = item
    def charge(self): self.item.stock -= 1

async def charge_here(item): Till(item).charge()
async def charge_there(item): Till(item).charge()

async def sell_one(db): await take(await load(db)); await save(db)
async def sell_another(db): await take(await load(db)); await save(db)

async def name(item):
    item.name = "new"

# As a framework calls dependencies and a handler.
exec("def served(handler): return lambda db: serve(db, handler)")
exec("async def serve(db, handler): await handler(await load(db)); await save(db)")
"""
URL = "sqlite+aiosqlite:///test.db"


@pytest.mark.parametrize(("second", "count"), [("restock", 2), ("restock_safely", 1), ("sell_by_phone", 1)])
def test_each_function_that_holds_a_window_has_its_finding(project, second, count):
    assert found(project, QUERIES, f"await in_turn(db, sell, {second})") == [(LOST, "items.stock")] * count


@pytest.mark.parametrize(
    ("second", "count"),
    [("put", 2), ("name", 1), ("take", 1), ("put_by_helper", 2), ("fill_by_helper", 1), ("keep_by_helper", 1)],
)
def test_each_function_that_changes_a_row_has_its_finding(project, second, count):
    body = f"await in_turn(db, served(take), served({second}))"
    assert found(project, OBJECTS, body, URL=URL) == [(LOST, "items.stock")] * count


def test_a_baseline_of_one_function_does_not_hide_another(project):
    found(project, QUERIES, "await in_turn(db, sell)")
    (project.root / "out.jsonl").rename(project.root / "known.jsonl")
    found(project, "\n\n" + QUERIES, "await in_turn(db, sell_by_phone, restock)", "--baseline=known.jsonl")
    assert [finding["first"]["stack"][0]["function"] for finding in project.findings()] == ["restock"]


@pytest.mark.parametrize("line", ["  # read", "  # write"])
def test_a_comment_on_the_call_of_a_helper_silences_that_function_alone(project, line):
    found(project, QUERIES.replace(line, IGNORE), "await in_turn(db, sell, restock)")
    assert [finding["first"]["stack"][0]["function"] for finding in project.findings()] == ["restock"]


def test_a_comment_on_the_assignment_silences_that_function_alone(project):
    found(project, OBJECTS.replace("  # assignment", IGNORE), "await in_turn(db, served(take), served(put))", URL=URL)
    assert [finding["assigned"]["function"] for finding in project.findings()] == ["put"]


@pytest.mark.parametrize(("comment", "left"), [("", ["take_by_method"]), (IGNORE, [])])
def test_a_method_of_the_row_is_shown_and_silenced_where_it_is_called(project, comment, left):
    body = "await in_turn(db, served(take_by_method), served(put_by_method))"
    found(project, OBJECTS.replace("  # method", comment), body, URL=URL)
    assert [finding["assigned"]["function"] for finding in project.findings()] == [*left, "put_by_method"]


def test_two_windows_in_one_function_are_two_findings(project):
    setup = QUERIES.replace("    return stock\n\nasync def restock(db):", "    await together.wait()")
    assert found(project, setup, "await in_turn(db, sell)") == [(LOST, "items.stock")] * 2


def test_a_baseline_and_the_coverage_name_the_functions_to_fix(project):
    found(project, QUERIES, "await in_turn(db, sell_by_phone, restock)")
    lines = project.awaitsan("report", "out.jsonl", "--format=baseline").stdout.splitlines()[1:]
    assert [line.split()[1] for line in lines] == ["restock", "sell"]
    rows = json.loads(project.awaitsan("report", "out.jsonl", "--format=coverage-json").stdout)
    listed = {row["function"]: row["reached"] for row in rows if row["state"] == "items.stock"}
    assert listed["sell"] == listed["restock"] == "contended" and "sell_by_phone" not in listed


def test_doubling_tries_each_function_that_uses_the_helpers(project):
    project.write(
        "shop.py",
        """
        async def fetch(db, column): return (await db.execute_fetchall(f"SELECT {column} FROM items"))[0][0]
        async def store(db, column, value): await db.execute(f"UPDATE items SET {column} = ?", [value])
        """,
    )
    tests = "import aiosqlite, asyncio, shop\n"
    for name in "abcde":
        with (project.root / "shop.py").open("a") as shop:
            shop.write(f"async def raise_{name}(db):\n    old = await fetch(db, '{name}')\n")
            shop.write(f"    await store(db, '{name}', old + 1)\n")
        tests += f"""
async def test_{name}():
    async with aiosqlite.connect(":memory:", isolation_level=None) as db:
        await db.executescript("CREATE TABLE items (a, b, c, d, e); INSERT INTO items VALUES (0, 0, 0, 0, 0)")
        await shop.raise_{name}(db)
"""
    project.write("test_it.py", tests)
    run = project.python("-m", "pytest", "--asyncio-mode=auto", "--awaitsan-twice", "--awaitsan-report=out.jsonl")
    assert sorted(finding["state"] for finding in project.findings()) == [f"items.{name}" for name in "abcde"], (
        run.stdout
    )


@pytest.mark.parametrize(("comment", "count"), [("", 1), (IGNORE, 0)])
def test_a_new_row_is_shown_and_silenced_where_it_is_added(project, comment, count):
    body = "if await db.scalar(select(Item).filter_by(name='new')) is None:;     await both();     "
    found(project, OBJECTS, f"{body}db.add(Item(name='new')){comment}; await save(db)", URL=URL)
    assert [finding["assigned"]["source"] for finding in project.findings()] == ["db.add(Item(name='new'))"] * count


@pytest.mark.parametrize(("wait", "count"), [("await asyncio.sleep(0)", 1), ("pass", 0)])
def test_doubling_tells_apart_the_keys_that_one_setter_writes(project, wait, count):
    project.write(
        "shop.py",
        f"""
        import asyncio

        class Store(dict):
            def put(self, key, value): self[key] = value

        async def vote(store):
            votes = store["votes"]
            {wait}
            store.put("votes", votes + 1)
            store.put("requests", store["requests"] + 1)
        """,
    )
    source = (
        "import shop\nasync def test_it():\n    store = shop.Store(votes=0, requests=0)\n    await shop.vote(store)"
    )
    project.write("test_it.py", source)
    project.python("-m", "pytest", "--asyncio-mode=auto", "--awaitsan-twice", "--awaitsan-report=out.jsonl")
    assert len(project.findings()) == count


@pytest.mark.parametrize(
    ("handlers", "culprit"),
    [("served(charge_here), served(charge_there)", "Till.charge"), ("sell_one, sell_another", "take")],
)
def test_one_faulty_change_is_one_finding_whoever_calls_it(project, handlers, culprit):
    found(project, OBJECTS, f"await in_turn(db, {handlers})", URL=URL)
    assert [finding["assigned"]["function"] for finding in project.findings()] == [culprit]
