"""A row's object is followed through its methods, its containers, copies of it and an ORM's identity map."""

import json

import pytest
from storing import CHECK, LOST, ORM, found

LAST_COLUMN = "    name: Mapped[str | None]\n"
MORE = "    tags = mapped_column(MutableDict.as_mutable(JSON))\n    def is_cheap(self): return self.price < 6\n"
MORE += "    def empty(self): self.stock = 0\n"
SETUP = (
    ORM.replace(LAST_COLUMN, LAST_COLUMN + MORE)
    .replace("name text)", 'name text, tags text DEFAULT "{}")')
    .replace("INTO items VALUES", "INTO items (id, stock, price, name) VALUES")
    .replace("class Base", "from sqlalchemy import JSON\nfrom sqlalchemy.ext.mutable import MutableDict\nclass Base")
    + """
from types import SimpleNamespace as Form

async def load(db): return await db.get(Item, 1)

async def copy(db):
    item = await db.get(Item, 1)
    return Form(id=item.id, price=item.price, cost=item.price + 0)

# As a framework calls a dependency, and then a handler.
exec("async def serve(db, dependency, handler): await handler(await dependency(db))")
"""
)
GET = "item = await db.get(Item, 1); await both(); "
AGAIN = "again = await db.scalar(select(Item).filter_by(id=1){}); again.stock -= n"
COPY = "form = Form(stock=(await db.get(Item, 1)).stock - n); db.expunge_all(); await both(); "
SERVED = "async def handler(item):;     if item.{} < 6:;         await both();         item.price = 6 + n; "
STORE = "await db.execute(update(Item).filter_by(id=1).values(price={}))"
COPIED = "form = await copy(db); await both(); if form.{} < 6:;     "
CASES = {
    "a method tests the column": (GET + "if item.is_cheap():;     item.price = 6 + n", (CHECK, "items.price")),
    "a method tests another": (GET + "if item.is_cheap():;     item.stock = n", None),
    "a method tests it again": (
        GET + "if item.is_cheap():;     await db.refresh(item);     if item.is_cheap():;         item.price = 6 + n",
        None,
    ),
    "another object is tested": (GET + "form = Form(price=5); if form.price < 6:;     item.price = 6 + n", None),
    "a copy has another column tested": (COPIED.format("id") + STORE.format("6 + n"), None),
    "a copy has what came of it tested": (
        COPIED.format("id and form.cost") + STORE.format("6 + n"),
        (CHECK, "items.price"),
    ),
    "a copy has it tested": (COPIED.format("price") + STORE.format("6 + n"), (CHECK, "items.price")),
    "a dependency gave it": (SERVED.format("price") + "await serve(db, load, handler)", (CHECK, "items.price")),
    "and another column is tested": (SERVED.format("id") + "await serve(db, load, handler)", None),
    "changed in place": (GET + "item.tags[str(n)] = 1", (LOST, "items.tags")),
    "changed through a local": (GET + "tags = item.tags; tags.update({str(n): 1})", (LOST, "items.tags")),
    "refreshed, and changed in place": (GET + "await db.refresh(item); item.tags[str(n)] = 1", None),
    "looked into, and replaced": (GET + "item.tags.get('a'); item.tags = {'a': n}", None),
    "a form's list is stored": (
        GET + "form = Form(tags={'a': n}); await db.execute(update(Item).filter_by(id=1).values(tags=form.tags))",
        None,
    ),
    "a form's method tests its own field": (
        GET + "form = Form(price=5); if item and Item.is_cheap(form):;     " + STORE.format("6 + n"),
        None,
    ),
    "the column alone is read afresh": (
        GET + "price = await db.scalar(select(Item.price).filter_by(id=1)); str(item.price); item.price = price + 1",
        None,
    ),
    "set from a form": (GET + "form = Form(stock=n); item.stock = form.stock", None),
    "set from an old copy": (COPY + "item = await db.get(Item, 1); item.stock = form.stock", (LOST, "items.stock")),
    "set by unwatched code": (GET + "exec('item.stock = n'); db.add(item)", None),
    "from its old value": (
        GET + "v = item.stock - n; db.add(await db.merge(Item(id=1, stock=v)))",
        (LOST, "items.stock"),
    ),
    "the old value is a default": (GET + "item.stock = dict(stock=n).get('stock', item.stock)", None),
    "or an alternative": (GET + "item.stock = n or item.stock; item.price = n if n else item.price", None),
    "to one made of it": (GET + "left = item.stock - n; item.stock = left or item.stock", (LOST, "items.stock")),
    "which is worked on": (GET + "item.stock = dict().get('stock', item.stock) - n", (LOST, "items.stock")),
    "a mark is set": (GET + "if item.stock:;     item.stock = 0;     await db.commit()", None),
    "and work is done": (GET + "if item.stock:;     item.stock = 0;     await load(db)", (CHECK, "items.stock")),
    "by the callee": (GET + "if item.stock:;     item.empty()", (CHECK, "items.stock")),
    "a value that differs": (
        GET + "form = Form(stock=n); if item.stock != form.stock:;     item.stock = form.stock",
        None,
    ),
    "by its name": (GET + "if getattr(item, 'stock') != n:;     setattr(item, 'stock', n)", None),
    "a value that is lower": (GET + "if item.stock > n:;     item.stock = n", (CHECK, "items.stock")),
    "queried again": (GET + AGAIN.format(""), (LOST, "items.stock")),
    "queried afresh": (GET + AGAIN.format(".execution_options(populate_existing=True)"), None),
}


@pytest.mark.parametrize("name", CASES)
def test_with_sqlalchemy(project, name):
    body, expected = CASES[name]
    findings = found(project, SETUP, body + "; await db.commit()", URL="sqlite+aiosqlite:///test.db")
    assert findings == [expected] * bool(expected)


@pytest.mark.parametrize(("names", "is_found"), [(1000, True), (1100, False)])
def test_a_column_that_is_no_longer_followed_is_counted(project, names, is_found):
    query = "'SELECT ' + ', '.join(f'c{k}' for k in range(start, start + 100)) + ' FROM wide'"
    table = f"'CREATE TEMP TABLE wide (' + ', '.join(f'c{{k}}' for k in range({names})) + ')'"
    body = f"await db.execute(text({table})); for start in range(0, {names}, 100):;     await db.execute(text({query}))"
    body += f"; {CASES['a method tests the column'][0]}; await db.commit()"
    assert found(project, SETUP, body, URL="sqlite+aiosqlite:///test.db") == [(CHECK, "items.price")] * is_found
    assert bool(project.records("summary")[-1]["forgotten"]) != is_found


def test_the_cure_for_a_stale_object_is_to_refresh_it(project):
    body = CASES["queried again"][0] + "; await db.commit()"
    assert found(project, SETUP, body, URL="sqlite+aiosqlite:///test.db") == [(LOST, "items.stock")]
    assert "populate_existing" in project.awaitsan("report", "out.jsonl").stdout


@pytest.mark.parametrize("is_checked", [True, False])
def test_the_cure_for_a_lost_update_keeps_its_check(project, is_checked):
    check = "if item.stock < 1: return; " * is_checked
    body = f"item = await db.get(Item, 1); {check}await both(); item.stock = item.stock - 1; await db.commit()"
    assert found(project, ORM, body, URL="sqlite+aiosqlite:///test.db") == [(LOST, "items.stock")]
    assert ("WHERE stock >=" in " ".join(project.awaitsan("report", "out.jsonl").stdout.split())) == is_checked


def test_the_window_on_an_attribute_is_contended_if_its_column_has_a_race(project):
    body = "item = await db.get(Item, 1); if item.stock < 1: return; await both(); item.stock -= 1; await db.commit()"
    assert found(project, ORM, body, URL="sqlite+aiosqlite:///test.db") == [(LOST, "items.stock")]
    windows = json.loads(project.awaitsan("report", "out.jsonl", "--format", "coverage-json").stdout)
    assert {window["reached"] for window in windows if window["state"] == "item.stock"} == {"contended"}
