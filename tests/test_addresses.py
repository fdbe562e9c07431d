"""A dict or a list is known by its address, which a later one may get. The two are never mixed up."""

import pytest

MAKERS = """
import asyncio, collections, json

def literal():
    return {}

def filled():
    made = {}
    made.clear()
    return made

def given(made):
    return made

async def parsed():
    return json.loads("{}")

unwatched = {"json": json}
exec("async def parsed(): return json.loads('{}')", unwatched)
"""

FAILURE = """
addresses, kept = set(), {make_shared}

async def writer():
    made = [{make} for _ in range(200)]
    for mine in made:
        addresses.add(id(mine))
        {change}

async def reader():
    await asyncio.sleep(0)
    spare = []
    for _ in range(100_000):
        mine = {make}
        if id(mine) in addresses:
            print(True)
            return mine[{key}]
        spare.append(mine)

async def main():
    await asyncio.gather(reader(), writer(), return_exceptions=True)

asyncio.run(main())
"""
IN_DICT = {"change": "mine['k'] = 1; del mine['k']", "key": "'k'", "make_shared": "{}"}
IN_LIST = {"change": "mine.append(1); mine.pop()", "key": "0", "make_shared": "[]"}


def kinds_in(project, source, *options):
    output = project.watch(source, *options)
    return output.strip(), [item["kind"] for item in project.findings() if item["evidence"] == "observed"]


@pytest.mark.parametrize("options", [(), ("--sample-rate", "1")])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        ("literal()", IN_DICT),
        ("filled()", IN_DICT),
        ("given({})", IN_DICT),
        ("given(collections.defaultdict())", IN_DICT),
        ("json.loads('{}')", IN_DICT),
        ("await parsed()", IN_DICT),
        ("await unwatched['parsed']()", IN_DICT),
        ("kept.copy()", IN_DICT),
        ("''.split()", IN_LIST),
        ("kept[1:]", IN_LIST),
        ("kept + []", IN_LIST),
    ],
)
def test_a_failure_is_not_blamed_on_a_write_to_an_earlier_object(project, make, shape, options):
    assert kinds_in(project, MAKERS + FAILURE.format(make=make, **shape), *options) == ("True", [])


@pytest.mark.parametrize("shape", [IN_DICT, IN_LIST])
def test_the_same_failure_on_one_object_is_found(project, shape):
    assert kinds_in(project, MAKERS + FAILURE.format(make="given(kept)", **shape)) == ("True", ["failed-use"])


RELAY = """
import asyncio

shared, addresses = bytearray(1), []

def make():
    return {make}

async def relay(number):
    buffer = make()
    addresses.append(id(buffer))
    seen = buffer[0]
    del buffer
    await asyncio.sleep(0)
    buffer = make()
    addresses.append(id(buffer))
    buffer[0] = seen + number

async def main():
    for _ in range(50):
        await asyncio.gather(*[relay(number) for number in (1, 2)])
    print(len(set(addresses)) < len(addresses))

asyncio.run(main())
"""


@pytest.mark.parametrize(("make", "kinds"), [("bytearray(1)", []), ("shared", ["lost-update"])])
def test_a_read_of_an_earlier_object_loses_no_update(project, make, kinds):
    assert kinds_in(project, RELAY.format(make=make)) == ("True", kinds)


TAKEN = """
import asyncio, contextlib

class Store:
    def __init__(self):
        self.rows, self.lock = {{"a": {{"n": 0, "owner": 1}}}}, {lock}

    def list(self):
        return self.rows["a"]

    def take(self):
        return self.rows.pop("a")

    def swap(self):
        row, self.rows = self.rows["a"], {{}}
        return row

    async def take_later(self):
        return self.take()

    exec("def unwatched(self): return self.rows.pop('a')")

store = Store()

async def add():
    async with store.lock:
        n = store.rows["a"]["n"]
        await asyncio.sleep(0)
        store.rows["a"]["n"] = n + 1

async def touch():
    async with store.lock:
        row = {fetch}
        row["n"] += 1
        {put_back}

async def finish():
    async with store.lock:
        await asyncio.sleep(0)
        row = {fetch}
        row["owner"]

async def disown():
    async with store.lock:
        store.rows.get("a", {{}}).pop("owner", None)

async def main():
    await asyncio.gather({calls}, return_exceptions=True)

asyncio.run(main())
"""
FETCHES = ["store.list()", "store.rows.pop('a')", "store.take()", "store.swap()", "await store.take_later()"]
LOCKS = {"contextlib.nullcontext()": True, "asyncio.Lock()": False}


@pytest.mark.parametrize("options", [(), ("--predict",)])
@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("fetch", [*FETCHES, "store.unwatched()"])
def test_an_object_that_is_taken_out_and_put_back_keeps_its_stamps(project, fetch, lock, options):
    put_back = "pass" if fetch == "store.list()" else "store.rows['a'] = row"
    source = TAKEN.format(lock=lock, fetch=fetch, put_back=put_back, calls="add(), touch()")
    assert kinds_in(project, source, *options)[1] == ["lost-update"] * LOCKS[lock]


@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("fetch", FETCHES)
def test_an_object_that_watched_code_takes_out_keeps_its_last_writes(project, fetch, lock):
    source = TAKEN.format(lock=lock, fetch=fetch, put_back="pass", calls="finish(), disown()")
    assert kinds_in(project, source)[1] == ["failed-use"] * LOCKS[lock]


PREDICTED_TWICE = """
import asyncio

async def add(rows):
    old = rows[1]
    await asyncio.sleep(0)
    rows[1] = old + 1

async def add_too(rows):
    old = rows[1]
    await asyncio.sleep(0)
    rows[1] = old + 2

async def late(rows):
    await asyncio.sleep(0.01)
    rows[{index}] = 7

async def pair(first, holder):
    await asyncio.gather(first(holder.pop(0)), late(holder.pop(0)))

rows = [0, 0]
asyncio.run(pair(add, [rows, rows]))
rows[:] = 0, 0  # unwatched, so it looks like a new list at the old address
asyncio.run(pair(add_too, [rows, rows]))
"""


@pytest.mark.parametrize(("index", "expected"), [(1, ["add", "add_too"]), (0, [])])
def test_what_was_at_an_address_hides_no_prediction_about_its_successor(project, index, expected):
    project.watch(PREDICTED_TWICE.format(index=index), "--predict")
    assert [finding["then"]["function"] for finding in project.findings()] == expected


PARSED = """
import asyncio

saved, free = {"a": 10, "b": 20}, [{}]
# Unwatched, and as sure to give one address again as an allocator is likely to.
exec("def parse(user): dict.update(free[0], n=saved[user]); return free.pop()")

async def count(user, turns):
    data = parse(user)
    old = data["n"]
    free.append(data)
    del data
    for _ in range(turns):
        await asyncio.sleep(0)
    data = parse(user)
    data["n"] = saved[user] = old + 1
    free.append(data)

async def main():
    await asyncio.gather(count("a", 2), count(SECOND, 1))

asyncio.run(main())
"""


@pytest.mark.parametrize(("second", "is_racy"), [("b", False), ("a", True)])
def test_documents_that_are_parsed_at_one_address_are_told_apart_by_their_values(project, second, is_racy):
    project.watch(PARSED.replace("SECOND", repr(second)))
    assert [finding["kind"] for finding in project.findings()] == ["lost-update"] * is_racy
