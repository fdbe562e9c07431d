"""Shapes that `--predict` has to tell apart. No two tasks overlap in any of them."""

import pytest

PROGRAM = """
import asyncio, pathlib

class Shared:
    def __init__(self):
        self.value, self.items, self.lock = None, {{}}, asyncio.Lock()

shared, turn = Shared(), pathlib.Path("turn")
{case}
async def first():
    await early()
    turn.touch()

async def second():
    while not turn.exists():
        await asyncio.sleep(0)
    await late()

async def main():
    await asyncio.gather(first(), second())

asyncio.run(main())
"""

GETTER = """
def get():
    return shared.value or 0

async def early():
    wanted = get() | 1
    await asyncio.sleep(0)
    shared.value = {stored}

late = early
"""
PREDICATE = """
def is_missing():
    return shared.value is None

async def early():
    if is_missing():
        await asyncio.sleep(0)
        shared.value = object()

async def late():
    {late}
"""
CHILD = """
async def connect():
    await asyncio.sleep(0)
    shared.value = object()

async def early():
    async with {lock}:
        if shared.value is None:
            await asyncio.create_task(connect())

late = early
"""
TWO_READS = """
async def early():
    async with {lock}:
        if shared.value is None or not shared.value.is_integer():
            await asyncio.sleep(0)
            shared.value = 1.0

shared.value, late = 0.5, early
"""
OWN_KEY = """
async def hold(items, key):
    items[key] = True
    await asyncio.sleep(0)
    if items:
        del items[key]

async def early():
    await hold(shared.items, "a")

async def late():
    shared.items["c"] = True
    await hold(shared.items, "b")
"""
USE_THEN_DELETE = """
async def early():
    shared.session = [asyncio.current_task()]
    await asyncio.sleep(0)
    shared.session.append("done")
    del shared.session

late = early
"""
COMPARE_AND_SET = """
async def early():
    seen = shared.value
    await asyncio.sleep(0)
    async with {lock}:
        if shared.value == seen:
            await asyncio.sleep(0)
            shared.value = seen + 1

shared.value, late = 0, early
"""
CASES = {
    "compare and set under one lock": (COMPARE_AND_SET.format(lock="shared.lock"), []),
    "stale getter": (GETTER.format(stored="wanted"), ["lost-update"]),
    "fresh getter": (GETTER.format(stored="get() | wanted"), []),
    "same caller of a predicate": (PREDICATE.format(late="await early()"), ["check-then-act"]),
    "other caller of a predicate": (PREDICATE.format(late="print(1 if is_missing() else 0)"), []),
    "child writes": (CHILD.format(lock="asyncio.Lock()"), ["check-then-act"]),
    "child writes under its parent's lock": (CHILD.format(lock="shared.lock"), []),
    "two reads in one check": (TWO_READS.format(lock="asyncio.Lock()"), ["check-then-act"]),
    "two reads under a lock": (TWO_READS.format(lock="shared.lock"), []),
    "each task deletes its own key": (OWN_KEY, []),
    "two acts in one window": (USE_THEN_DELETE, ["clobbered-write"]),
}


def predicted(project, source):
    project.write("main.py", source)
    run = project.awaitsan("run", "--predict", "--exit-zero", "--report", "out.jsonl", "main.py")
    assert run.returncode == 0, run.stderr
    assert all(finding["evidence"] == "predicted" for finding in project.findings())
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize("name", CASES)
def test_what_is_predicted(project, name):
    case, kinds = CASES[name]
    assert predicted(project, PROGRAM.format(case=case)) == kinds


OVER_TCP = """
import asyncio, pathlib
import bank

account, turn = bank.Account(), pathlib.Path("turn")

async def serve(reader, writer):
    await reader.readline()
    while not turn.exists():
        await asyncio.sleep(0)
    await account.deposit(1)
    writer.close()

async def main():
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        {steps}
        turn.touch()
        await reader.read()
        writer.close()

asyncio.run(main())
"""
DEPOSIT, SEND = "await account.deposit(1)", r"writer.write(b'\n')"


@pytest.mark.parametrize(("steps", "kinds"), [((DEPOSIT, SEND), []), ((SEND, DEPOSIT), ["lost-update"])])
def test_a_message_over_a_socket_orders_what_came_before_it(project, steps, kinds):
    assert predicted(project, OVER_TCP.format(steps="; ".join(steps))) == kinds


BUSY = """
async def produce(box):
    for _ in range(6000):
        box.value = None
        box.items["count"] = box.items.get("count", 0) + 1
        await asyncio.sleep(0)

async def update():
    before = shared.total
    await asyncio.sleep(0)
    shared.total = before + 1

async def early():
    await produce(Shared())
    await update()

shared.total, late = 0, update
"""


def test_cold_code_is_still_predicted_in_a_busy_process(project):
    assert predicted(project, PROGRAM.format(case=BUSY)) == ["lost-update"]


INSTRUMENT = """
import trio

class Timer(trio.abc.Instrument):
    def before_task_step(self, task):
        self.started = [trio.current_time()]

    def after_task_step(self, task):
        self.took = trio.current_time() - self.started[0]

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.sleep, 0)
        nursery.start_soon(trio.sleep, 0)

trio.run(main, instruments=[Timer()])
"""


def test_nothing_can_come_between_the_hooks_around_one_step(project):
    assert predicted(project, INSTRUMENT) == []


@pytest.mark.parametrize("options", [[], ["--predict"], ["--strict"]])
def test_a_window_that_suspended_is_counted_in_each_mode(project, options):
    project.write("main.py", "import asyncio, bank\nasyncio.run(bank.Account().deposit(1))\n")
    assert "1 ran, 1 suspended" in project.awaitsan("run", *options, "main.py").stderr


@pytest.mark.parametrize(("capacity", "count"), [(1, 0), (2, 1)])
def test_a_release_by_a_callback_does_not_widen_a_semaphore(project, capacity, count):
    case = f"""
gate = asyncio.Semaphore({capacity})

async def late():
    async with gate:
        old = shared.value or 0; await asyncio.sleep(0); shared.value = old + 1

async def early():
    await gate.acquire()
    asyncio.get_running_loop().call_soon(gate.release)
    await asyncio.sleep(0); await asyncio.sleep(0)
    await late()
"""
    project.watch(PROGRAM.format(case=case), "--predict")
    assert len(project.findings()) == count
