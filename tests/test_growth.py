"""Memory stays flat. The compiled records are hidden from the collector, so a cycle among them would stay for good."""

import sys
import textwrap
from itertools import cycle

import pytest
from test_corpus import programs, source_of

from awaitsan.watching.native import IS_COMPILED

PROGRAM = """
import asyncio, contextlib, gc, sys, threading, time

class Thing:
    def __init__(self):
        self.count = 0

    def peek(self):
        return self.count

    async def bump(self, pause):
        count = self.peek()
        if pause:
            await asyncio.sleep(0)
        self.count = count + 1

    async def stream(self):
        for _ in range(2):
            seen = self.count
            yield seen
            self.count = seen + 1

async def windows(number):
    await asyncio.gather(Thing().bump(True), Thing().bump(False))

async def cancelled(number):
    task = asyncio.create_task(Thing().bump(True))
    if number % 2:
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])

async def generators(number):
    async with contextlib.aclosing(Thing().stream()) as items:
        async for _ in items:
            await asyncio.sleep(0)
            break

async def gathers(number):
    things, total = [Thing(), Thing()], 0
    for thing in things * 2:
        total += thing.count
    await asyncio.sleep(0)
    thing.count = total

def job(thing):
    count = thing.count
    time.sleep(0)
    thing.count = count + 1

async def jobs(number):
    await asyncio.to_thread(job, Thing())

async def threads(number):
    thread = threading.Thread(target=job, args=[Thing()])
    thread.start()
    thread.join()

def look(thing):
    assert thing.count

async def callbacks(number):
    thing = Thing()
    thing.count = 1
    asyncio.get_running_loop().call_soon(look, thing)
    await asyncio.sleep(0)
    thing.count = 2

@contextlib.contextmanager
def counted():
    count = SHARED.count
    yield count
    SHARED.count = count + 1

async def left_open(number):
    manager = counted()
    count = manager.__enter__()
    await asyncio.sleep(0)
    SHARED.count = count + 1

SHARED = Thing()

async def main():
    for _ in range(3):
        for number in range({rounds}):
            await asyncio.create_task({work}(number))
        gc.collect()
        print(sys.getallocatedblocks())

asyncio.run(main())
"""
ROUNDS = 600


@pytest.mark.parametrize("options", ["", "--predict --strict", "--provoke"])
@pytest.mark.parametrize(
    "work", ["windows", "cancelled", "generators", "gathers", "jobs", "threads", "callbacks", "left_open"]
)
def test_a_task_that_has_ended_leaves_nothing_behind(project, work, options):
    _, before, after = map(int, project.watch(PROGRAM.format(work=work, rounds=ROUNDS), *options.split()).split())
    assert after - before < ROUNDS


CHAINS = {
    "generators that are left": """
        async def rows():
            count = SHARED.count
            await asyncio.sleep(0)
            yield count
            yield count

        async def first():
            async for _ in rows():
                break

        async def many(rounds):
            for _ in range(rounds):
                await first()
            measure()
    """,
    "jobs that each start the next": """
        pool, done = concurrent.futures.ThreadPoolExecutor(1), threading.Semaphore(0)

        def job(left):
            pool.submit(job, left - 1) if left else (measure(), done.release())

        async def many(rounds):
            pool.submit(job, rounds)
            await asyncio.to_thread(done.acquire)
    """,
}


@pytest.mark.parametrize("options", [(), ("--predict",)])
@pytest.mark.parametrize("name", CHAINS)
def test_one_long_call_leaves_nothing_behind(project, name, options):
    printed = project.watch(
        "import asyncio, concurrent.futures, gc, sys, threading, types\nSHARED = types.SimpleNamespace(count=0)\n"
        "def measure():\n    gc.collect()\n    print(sys.getallocatedblocks())\n"
        + textwrap.dedent(CHAINS[name])
        + f"async def main():\n    for times in (1, 1, 3):\n        await many(times * {ROUNDS})\n"
        + "asyncio.run(main())",
        *options,
    )
    _, shorter, longer = map(int, printed.split())
    assert longer - shorter < ROUNDS


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="there, the interpreter itself keeps each name")
def test_names_that_are_made_up_are_not_all_kept(project):
    printed = project.watch("""
        import asyncio, sys

        class Service:
            pass

        async def main():
            before = sys.getallocatedblocks()
            for number in range(30_000):
                if hasattr(Service(), f"on_{number}"):
                    break
            print(sys.getallocatedblocks() - before)

        asyncio.run(main())
    """)
    assert int(printed) < 20_000


def test_an_attribute_that_was_read_through_vars_goes_with_its_location(project):
    printed = project.watch("""
        import asyncio, sys
        from awaitsan.runtime.process import Process

        class Bag:
            pass

        async def main(bag):
            count = vars(bag).get("count", 0)
            await asyncio.sleep(0)
            bag.count = count + 1
            print(Process.instance.watch.locations.find_box(bag.__dict__).stamped)

        asyncio.run(main(Bag()))
    """)
    assert printed == "None\n"


def test_an_object_that_outlives_a_task_keeps_none_of_its_reads(project):
    printed = project.watch("""
        import asyncio, sys

        class Thing:
            def note(self):
                self.kept = 0

            def copy(self):
                self.kept = SHARED.kept

        async def use(method):
            method()
            await asyncio.sleep(0)

        async def main():
            SHARED.note()
            things = [Thing() for _ in range(600)]
            for name in ("note", "copy"):
                for thing in things:
                    await asyncio.create_task(use(getattr(thing, name)))
                print(sys.getallocatedblocks())

        SHARED = Thing()
        asyncio.run(main())
    """)
    before, after = map(int, printed.split())
    assert after - before < 600


def test_stores_in_calls_that_overlap_make_no_chain(project):
    printed = project.watch("""
        import asyncio, sys, types

        async def storing(thing):
            thing.owner = object()
            yield

        async def main(thing):
            before, held = sys.getallocatedblocks(), []
            for _ in range(10_000):
                held.append(storing(thing))
                await anext(held[-1])
                if len(held) > 1:
                    await held.pop(0).aclose()
            print(sys.getallocatedblocks() - before)

        asyncio.run(main(types.SimpleNamespace()))
    """)
    assert int(printed) < 5000


FIND_CYCLES = """
import gc, os, runpy, sys

gc.set_debug(gc.DEBUG_SAVEALL)
try:
    runpy.run_module("awaitsan", run_name="__main__")
finally:
    gc.collect()
    garbage = {id(item) for item in gc.garbage}
    for record in gc.garbage:
        if type(record).__module__ == "awaitsan.watching.records" and type(record).__name__ not in ("Actor", "Columns"):
            reached, seen = [record], set()
            for item in reached:
                for part in gc.get_referents(item):
                    if id(part) in garbage and id(part) not in seen:
                        seen.add(id(part))
                        reached.append(part)
            if id(record) in seen:
                print("a cycle through", type(record).__name__)
    print("searched", flush=True)
    os._exit(0)
"""


@pytest.mark.skipif(IS_COMPILED, reason="the collector sees the records only where they are not compiled")
@pytest.mark.parametrize(("name", "options"), list(zip(programs("racy"), cycle([(), ("--predict", "--strict")]))))
def test_no_record_is_left_to_the_collector(project, name, options):
    project.write(name, source_of(name))
    run = project.python("-c", FIND_CYCLES, "run", *options, name)
    assert run.stdout.endswith("searched\n") and "a cycle" not in run.stdout and "watched" in run.stderr, run.stdout


DEEP = """
import asyncio, tracemalloc

class Node:
    pass

def adopt(node, parent):
    node.parent = parent

def build(depth, nodes):
    if depth:
        return build(depth - 1, nodes)
    for node in nodes:
        adopt(node, nodes)

async def main():
    for depth in (1, 1, 80):
        nodes = [Node() for _ in range(1000)]
        tracemalloc.start()
        build(depth, nodes)
        print(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()

asyncio.run(main())
"""


def test_stores_from_deep_calls_share_their_stack(project):
    _, shallow, deep = map(int, project.watch(DEEP).split())
    assert deep < 2 * shallow
