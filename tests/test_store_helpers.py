"""An application reaches its store through one pair of helpers. Each function that races there is a bug of its own."""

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


@pytest.mark.parametrize(("second", "count"), [("put", 2), ("name", 1), ("take", 1)])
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
