"""A call that has read thousands of rows pays for each once, and gets the verdict that it would with three."""

import random
import textwrap

import pytest

from awaitsan.watching.native import IS_COMPILED

# Counts the lines that run, which unlike time is the same on any machine.
COUNTING = """
import asyncio, collections, sys, types
import aiosqlite

class Ticket:
    last = 0

    def __init__(self):
        self.number = Ticket.last
        Ticket.last += 1

async def fetch(rows):
    await asyncio.sleep(0)
    return {{row["id"]: row for row in rows}}

async def refresh(state, rows):
    state.table = await state.fetch(rows)

async def update(db, number):
    await db.execute("UPDATE items SET stock = ? WHERE id = ?", (number, number))
    await db.commit()

async def register(db, number):
    if not await db.execute_fetchall("SELECT 1 FROM items WHERE id = ?", (-number,)):
        await db.execute("INSERT INTO items VALUES (?, 0)", (-number,))
        await db.commit()

async def work(state, rows, db):
{body}

exec('''
def count(frame, event, argument):  # which is not watched here
    global lines
    lines += 1
    return count
''')

async def main():
    global lines
    async with aiosqlite.connect(":memory:") as db:
        await db.execute("CREATE TABLE items (id, stock)")
        for size in (5, 200, 1600):
            rows, lines = [{{"id": number + 1, "ok": True}} for number in range(size)], 0
            state = types.SimpleNamespace(total=0, cache=collections.OrderedDict(), table={{}}, fetch=fetch)
            await db.execute("DELETE FROM items")
            await db.executemany("INSERT INTO items VALUES (:id, 0)", rows)
            await db.commit()
            sys.settrace(count)
            await asyncio.create_task(work(state, rows, db))
            sys.settrace(None)
            print(lines / size)

asyncio.run(main())
"""
CHOSEN = "for row in [row for row in rows if row['ok']]:\n    await asyncio.sleep(0)\n    "
SELECTED = "ids = await db.execute_fetchall('SELECT id, stock FROM items')\n"
IN_MEMORY = {
    "copies": "for row in rows:\n    await asyncio.sleep(0)\n    state.last = row['id']",
    "copies of chosen rows": f"{CHOSEN}state.id = row['id']; state.table[row['id']] = row['ok']; repr(state.id)",
    "a peak of the same rows": "for _ in rows[::20]:\n    ids = [row['id'] for row in rows[:200]]\n"
    "    await asyncio.sleep(0); state.total = sorted([state.total, *ids])[-1]",
    "a peak of all rows": "for row in rows:\n    state.total = sorted([state.total, row['id']])[-1]",
    "a total that awaits": f"{CHOSEN}state.total += len(await fetch([row]))",
    "a local that is rebound": "ids = [row['id'] for row in rows]\nfor number in ids:\n"
    "    total = state.total; await fetch([])\n    if number % 2: total = 0\n    state.total = total + number",
    "a loaded table": "await refresh(state, rows)\nfor row in rows:\n    await fetch([state.table[row['id']]])",
    "a cache that is filled": "for key in [row['id'] for row in rows if row['id'] not in state.cache]:\n"
    "    await asyncio.sleep(0); state.cache[key] = key; state.cache.popitem()",
    "serial numbers": "tickets = [Ticket() for _ in rows]\nfor ticket in tickets:\n    repr(ticket.number)",
}
IN_A_STORE = {
    "one task writes each row": f"{SELECTED}for number, _ in ids:\n    await update(db, number)",
    "one task writes one row": f"{SELECTED}for _ in ids:\n    await update(db, 1)",
    "a child for each row": f"{SELECTED}await asyncio.gather(*[update(db, number) for number, _ in ids])",
    "each child inserts its own": "await asyncio.gather(*[register(db, row['id']) for row in rows])",
}
UNCOMPILED = pytest.mark.skipif(IS_COMPILED, reason="compiled code has no lines to count")


@pytest.mark.parametrize("name", [*(pytest.param(name, marks=UNCOMPILED) for name in IN_MEMORY), *IN_A_STORE])
def test_eight_times_the_rows_take_no_more_work_for_each(project, name):
    source = COUNTING.format(body=textwrap.indent((IN_MEMORY | IN_A_STORE)[name], "    "))
    _, few, many = map(float, project.watch(source).split())
    assert many < 1.25 * few
    assert (project.findings(), project.records("summary")[-1]["forgotten"]) == ([], 0)


PRELUDE = """
import asyncio

class Note:
    def total(self):
        return self.first

async def interfere(stock):
    done = asyncio.get_running_loop().create_future()
    requests.put_nowait((stock, done))
    await done

async def rival():
    while True:
        stock, done = await requests.get()
        stock[0] += 1
        done.set_result(None)

async def save(stock, note):
    stock[0] = note.first + 1

async def take(stock, note):
    counts = [stock[key] for key in stock]
    note.first = counts[0]

async def main():
    global requests
    requests = asyncio.Queue()
    helper = asyncio.create_task(rival())
    for name, script in list(globals().items()):
        if name.startswith("script"):
            note = Note(); note.first = note.second = 0
            await asyncio.create_task(script(dict.fromkeys(range({size}), 1), dict.fromkeys(range({size}), 1), note))
    helper.cancel()
"""
READS = [
    "counts = [stock[key] for key in stock]",
    "counts = [stock[key] + other[key] for key in stock if other[key]]",
    "counts = [other[key] for key in other]",
    "await take(stock, note)",
]
STEPS = [
    *READS,
    *["await interfere(stock)"] * 4,
    *["note.first = counts[0]"] * 2,
    "note.second = counts[0]",
    "note.first = [note.first + counts[-1]][0]",
    "note.first = 0",
    "note.first += await asyncio.sleep(0, 1)",
    "counts = [0]",
    "print(end='' * note.total())",
    "other.update(iter([(0, 1)]))",
    "stock.update(iter([(1, 1)]))",
]
ACTS = ["stock[0] = counts[0] + 1", "stock[0] = note.total() + 1", "await save(stock, note)", "stock[0] = note.second"]


def script(number, chance):
    steps = [chance.choice(STEPS) for _ in range(chance.randrange(1, 7))]
    steps = [f"for _ in range(2): {step}" if chance.random() < 0.3 else step for step in steps]
    body = "".join(f"    {step}\n" for step in ["counts = [0]", chance.choice(READS), *steps, chance.choice(ACTS)])
    return f"async def script{number}(stock, other, note):\n{body}\n"


def verdicts(project, scripts, size):
    project.write("out.jsonl", "")
    project.watch(PRELUDE.format(size=size) + scripts + "asyncio.run(main())\n")
    return {(item["kind"], item["first"]["line"], item["then"]["line"], item["count"]) for item in project.findings()}


@pytest.mark.parametrize("seed", [1, 2])
def test_more_rows_change_no_verdict(project, seed):
    chance, count = random.Random(seed), 200
    scripts = "".join(script(number, chance) for number in range(count))
    with_few = verdicts(project, scripts, 3)
    assert count / 20 < len(with_few) < count * 4 / 5  # there are racy scripts and safe ones
    assert verdicts(project, scripts, 300) == with_few


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("order", ["tickets", "tickets[::-1]"])
def test_thousands_of_objects_that_read_one_counter(project, order, is_racy):
    source = f"""
        import asyncio, sys

        class Ticket:
            last = 0

            def __init__(self):
                self.number = Ticket.last

        async def skip():
            if {is_racy}: Ticket.last += 1

        async def issue():
            tickets = [Ticket() for _ in range(8000)]
            for ticket in {order}:
                print(end="" * ticket.number)
            await asyncio.sleep(0)
            Ticket.last = tickets[-1].number + 1

        async def main():
            await asyncio.gather(issue(), skip())

        sys.setrecursionlimit(150)
        asyncio.run(main())
        """
    project.watch(source)
    assert len(project.findings()) == is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("stores", ["pass", "account.before = old[0]"])
def test_a_value_that_is_written_back_stays_where_it_was_noted(project, stores, is_racy):
    source = f"""
        import asyncio, types

        async def prepare(account, prices):
            old = [account.balance]
            account.before = old[0]
            costs = [prices[key] for key in prices]
            await asyncio.sleep(0)
            {stores}
            account.balance = old[0]
            print(end="" * costs[0])

        async def charge(account, is_ready, other):
            await prepare(account, dict.fromkeys(range(200), 1))
            is_ready.set(); await other
            account.balance = account.before - 1

        async def deposit(account, is_ready):
            await is_ready.wait()
            if {is_racy}: account.balance += 50

        async def main():
            account, is_ready = types.SimpleNamespace(balance=100), asyncio.Event()
            other = asyncio.create_task(deposit(account, is_ready))
            await asyncio.gather(charge(account, is_ready, other), other)

        asyncio.run(main())
        """
    project.watch(source)
    assert len(project.findings()) == is_racy


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_read_that_a_call_holds_outlives_the_object_in_which_it_was_noted(project, is_racy):
    source = f"""
        import asyncio

        class Note: pass

        async def bump(state, note):
            counts = [state.count]
            note.count = counts[0]; note = None
            await asyncio.sleep(0)
            state.count = counts[0] + 1

        async def churn(state):
            if {is_racy}: state.count += 1
            for note in [Note() for _ in range(5000)]:
                note.count = None

        async def main():
            state = Note(); state.count = 0
            await asyncio.gather(bump(state, Note()), churn(state))

        asyncio.run(main())
        """
    project.watch(source)
    assert len(project.findings()) == is_racy
