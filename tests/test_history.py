"""A verdict does not depend on what a task did just before, nor on what bystanders do meanwhile.

Each program is run with and without its disturbance, `if DISTURBED`. In the safe twin the rival comes too late.
"""

import textwrap

import pytest
from handlers import CHECKED, LOST, MUTATED, is_racy_or_not

CLOBBERED, FAILED = "clobbered-write", "failed-use"
PROGRAM = """
import asyncio, contextlib, threading
from unittest import mock

DISTURBED = {is_disturbed}

async def steps(count=9):
    for _ in range(count): await asyncio.sleep(0)

@contextlib.asynccontextmanager
async def span():
    yield

def perhaps_a_span():
    return span() if DISTURBED else contextlib.nullcontext()

async def before(): pass

{parts}

async def main():
    await before()
    mine = asyncio.create_task(task())
    await steps(3)
    await (steps(0) if {is_racy} else asyncio.wait([mine]))
    await asyncio.gather(mine, rival(), return_exceptions=True)

asyncio.run(main())
"""
CASES = {
    "a value that is kept on an object under a context manager": (
        LOST,
        """
        class Account:
            balance = 0

        class Transaction:
            async def begin(self):
                async with perhaps_a_span():
                    self.old = account.balance
            async def commit(self):
                account.balance = self.old + 1

        account = Account()
        async def task():
            work = Transaction(); await work.begin(); await steps(); await work.commit()
        async def rival():
            account.balance += 1
        """,
    ),
    **{
        f"a set-up that is half done under {count} context managers": (
            FAILED,
            f"""
            class Client:
                started, link = False, None
                async def query(self):
                    async with contextlib.AsyncExitStack() as stack:
                        for _ in range({count}): await stack.enter_async_context(perhaps_a_span())
                        if not self.started:
                            self.started = True
                            await steps()
                            self.link = "link"
                        return self.link.upper()

            task = rival = Client().query
            """,
        )
        for count in (2, 20)
    },
    "a generator that another task began": (
        LOST,
        """
        state = {"count": 0}
        def count(): return state["count"]

        async def stream():
            yield
            old = count(); await steps(); state["count"] = old + 1

        parts = stream()
        async def before():
            if DISTURBED: await anext(parts)
        async def task():
            async for _ in parts: pass
        async def rival():
            state["count"] += 1
        """,
    ),
    **{
        f"an earlier call that counted after {rounds} steps": (
            CHECKED,
            f"""
            class Quota:
                used = 0
                def has_room(self): return self.used < 2
                async def take(self, rounds):
                    if self.has_room():
                        await steps(rounds); self.used += 1

            quota = Quota()
            async def task():
                if DISTURBED: await quota.take({rounds})
                await quota.take(9)
            async def rival():
                quota.used += 1
            """,
        )
        for rounds in (0, 1)
    },
    "an earlier round that appended": (
        CHECKED,
        """
        numbers = [0]
        async def add(*waits):
            for rounds in waits:
                number = numbers[-1] + 1; await steps(rounds); numbers.append(number)

        async def task(): await add(*[1] * DISTURBED, 9)
        async def rival(): await add(0)
        """,
    ),
    **{
        f"an earlier call that tested its working value, stored by {store}": (
            CLOBBERED,
            f"""
            class Handler:
                def note(self, user): self.user = user
                async def handle(self, user, rounds):
                    {store}
                    try:
                        await steps(rounds)
                        if self.user.strip(): return self.user + "!"
                    finally:
                        if not rounds: self.user = None

            handler = Handler()
            async def task():
                if DISTURBED: await handler.handle("carol", 0)
                await handler.handle("alice", 9)
            async def rival(): await handler.handle("bob", 1)
            """,
        )
        for store in ("self.user = user", "self.note(user)")
    },
    **{
        f"an earlier round that sent its working value, stored by {store}": (
            CLOBBERED,
            f"""
            class Agent:
                def note(self, user): self.user = user
                async def send(self, text): await steps(1)
                async def serve(self, messages):
                    for user, rounds in messages:
                        {store}
                        await steps(rounds)
                        await self.send(self.user)

            agent = Agent()
            async def task(): await agent.serve([("carol", 0)] * DISTURBED + [("alice", 9)])
            async def rival(): await agent.serve([("bob", 0)])
            """,
        )
        for store in ("self.user = user", "self.note(user)")
    },
    "an earlier round that yielded its working value": (
        CLOBBERED,
        """
        class Agent:
            async def chunks(self, messages):
                for user, rounds in messages:
                    self.user = user; await steps(rounds); yield self.user
            async def serve(self, messages):
                async for chunk in self.chunks(messages): print(chunk)

        agent = Agent()
        async def task(): await agent.serve([("carol", 1)] * DISTURBED + [("alice", 9)])
        async def rival(): await agent.serve([("dave", 0), ("bob", 0)])
        """,
    ),
    "a write by another function between a store and its twin": (
        CLOBBERED,
        """
        class Handler:
            async def handle(self, user):
                self.user = user; await steps(); return self.user

        handler = Handler()
        async def task(): await handler.handle("alice")
        async def rival():
            if DISTURBED: await asyncio.gather(tidy())
            await handler.handle("bob")
        async def tidy(): handler.user += " "
        """,
    ),
    "a thread's own value of a thread-local": (
        CLOBBERED,
        """
        local = threading.local()
        async def handle(user):
            local.user = user; await steps(); return local.user
        def job():
            local.user = "batch"; return local.user

        async def task(): await handle("alice")
        async def rival():
            if DISTURBED: thread = threading.Thread(target=job); thread.start(); thread.join()
            await handle("bob")
        """,
    ),
    "an old removal behind the same getter": (
        FAILED,
        """
        users = {"alice": "Alice"}
        def find(name): return users.get(name)

        async def before():
            if DISTURBED: users["bob"] = "Bob"; del users["bob"]
        async def task():
            await steps()
            user = find("alice")
            print(find("bob") or "nobody")
            return user.upper()
        async def rival(): del users["alice"]
        """,
    ),
    **{
        f"a write to another key between a clear and {use}": (
            FAILED,
            f"""
            cache = {{"a": 1}}
            async def task():
                await steps(); {use}
            async def rival():
                cache.clear()
                if DISTURBED: cache["z"] = 1
            """,
        )
        for use in ("return cache['a']", "cache['a'] += 1", "del cache['a']")
    },
    "a new object at the address of the one that was checked": (
        CHECKED,
        """
        class Session:
            __slots__ = ("expired",)
            def __init__(self, expired): self.expired = expired

        sessions = {"a": Session(True)}
        kept = None if DISTURBED else sessions["a"]
        async def task():
            if sessions["a"].expired:
                await steps(); del sessions["a"]
        async def rival():
            if "a" in sessions: del sessions["a"]
            sessions["a"] = Session(False)
        """,
    ),
    "a slot that was patched with a property": (
        LOST,
        """
        class Counter:
            __slots__ = ("count",)

        calls, counter = [5], Counter()
        def fake_get(self): return calls[0]
        def fake_set(self, value): calls.append(value)

        async def before():
            if DISTURBED:
                with mock.patch.object(Counter, "count", property(fake_get, fake_set)): await task()
            counter.count = 0
        async def task():
            old = counter.count; await steps(); counter.count = old + 1
        async def rival(): counter.count += 1
        """,
    ),
    "an attribute that was patched with a descriptor": (
        CLOBBERED,
        """
        class Handler:
            async def handle(self, user):
                self.user = user; await steps(); return self.user

        handler = Handler()
        async def before():
            if DISTURBED:
                with mock.patch.object(Handler, "user", mock.PropertyMock(), create=True): await handler.handle("x")
        async def task(): await handler.handle("alice")
        async def rival(): await handler.handle("bob")
        """,
    ),
    "an ignored finding of another caller": (
        FAILED,
        """
        rows = {"a": 1, "b": 2}
        def row(key): return rows[key]
        async def drop(key): del rows[key]

        async def known():
            if "a" in rows:
                await steps(); return row("a")  # awaitsan: ignore[check-then-act]
        async def before():
            if DISTURBED: await asyncio.gather(known(), drop("a"), return_exceptions=True)
        async def task():
            await steps(); return row("b")
        async def rival(): await drop("b")
        """,
    ),
    "a singleton that is initialised again": (
        LOST,
        """
        class Stats:
            def __init__(self): self.hits = getattr(self, "hits", 0)

        stats = Stats()
        async def task():
            old = stats.hits; await steps(); stats.hits = old + 1
        async def rival():
            if DISTURBED: stats.__init__()
            stats.hits += 1
        """,
    ),
    "a removal that fails after one that did not": (
        MUTATED,
        """
        clients = ["a", "b", "c"]
        async def task():
            for client in clients: await steps()
        async def rival():
            for _ in range(1 + DISTURBED):
                with contextlib.suppress(ValueError): clients.remove("a")
        """,
    ),
    "a removal that fails": (
        MUTATED,
        """
        clients = ["a", "b"]
        async def task():
            for client in clients: await steps()
        async def rival(): clients.append("c")
        async def before():
            if DISTURBED: asyncio.get_running_loop().call_soon(asyncio.create_task, leave())
        async def leave():
            with contextlib.suppress(ValueError): clients.remove("gone")
        """,
    ),
}


@is_racy_or_not
@pytest.mark.parametrize("is_disturbed", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_the_same(project, name, is_disturbed, is_racy):
    kind, parts = CASES[name]
    project.watch(PROGRAM.format(parts=textwrap.dedent(parts), is_disturbed=is_disturbed, is_racy=is_racy))
    assert [finding["kind"] for finding in project.findings()] == [kind] * is_racy


CORRECT = {
    "a shared task that is awaited under a context manager": """
        class Client:
            pool = starting = None
            async def joined(self):
                self.starting = self.starting or asyncio.create_task(asyncio.sleep(0.05, object()))
                async with perhaps_a_span():
                    return await self.starting
            async def get(self):
                if self.pool is None:
                    self.pool = await self.joined()

        task = rival = Client().get
        """,
    **{
        f"a key that was never there, after a clear and a refill of {start}": f"""
            table = {start}
            async def task():
                await steps(); table[7]
            async def rival():
                old = table.copy(); table.clear(); table.{fill}(old)
            """
        for start, fill in (("{1: 1}", "update"), ("[1]", "extend"))
    },
    "numbers that are drawn for one request after another": """
        class Client:
            number = 0
            async def request(self):
                self.number += 1
                return await self.send(self.number)
            async def send(self, number):
                await steps(2); return number

        client = Client()
        async def task():
            if await client.request() and await client.request() and await client.request(): await client.request()
        rival = task
        """,
    "an old value that a child in a task group only logs": """
        class Stats:
            count = 0
            async def record(self, shown):
                print(shown); await steps(); self.count = self.count + 1
            async def run(self):
                async with asyncio.TaskGroup() as group: group.create_task(self.record(self.count))

        task = rival = Stats().run
        """,
    "a slot that another function has emptied": """
        class Client:
            waiter = None
            async def ask(self):
                self.waiter = object()
                await steps()
                return str(self.waiter)

        client = Client()
        task = client.ask
        async def answer(): client.waiter = None
        async def rival():
            await asyncio.gather(answer()); await client.ask()
        """,
    "a singleton that keeps its value when it is initialised again": """
        class Stats:
            def __init__(self): self.hits = getattr(self, "hits", 0)

        stats = Stats()
        async def task():
            old = stats.hits; await steps(); stats.hits = old + 1
        async def rival(): stats.__init__()
        """,
}


@pytest.mark.parametrize("name", CORRECT)
def test_what_went_before_raises_no_false_alarm(project, name):
    project.watch(PROGRAM.format(parts=textwrap.dedent(CORRECT[name]), is_disturbed=True, is_racy=True))
    assert project.findings() == []


@pytest.mark.parametrize(("others", "expected"), [(0, (1, 0)), (6000, (0, 1))])
def test_who_settled_a_future_is_known_or_counted_as_forgotten(project, others, expected):
    parts = f"""
        futures = []
        async def before(): futures.extend(asyncio.Future() for _ in range(1 + {others}))
        async def task():
            await steps(); futures[0].set_result(1)
        async def rival():
            for future in futures: future.set_result(2)
        """
    project.watch(PROGRAM.format(parts=textwrap.dedent(parts), is_disturbed=True, is_racy=True))
    assert (len(project.findings()), project.records("summary")[-1]["forgotten"]) == expected


WRAPPERS = {
    "raises it elsewhere": ("if not work: raise KeyError(work)\nawait work", True),
    "handles it elsewhere": ("try: {}[1]\nexcept KeyError: pass\nawait work", True),
    "calls from its handler": ("try: {}[1]\nexcept KeyError as error: await work", True),
    "handles another": ("try: await work\nexcept OSError: raise KeyError", True),
    "handles it": ("try: await work\nexcept OSError: pass\nexcept (ValueError, KeyError): pass", False),
    "handles it further out": ("try:\n    try: await work\n    finally: pass\nexcept LookupError: pass", False),
    "handles it among others": ("try: await work\nexcept (KeyError, *[OSError]): pass", False),
    "handles it by a variable": ("errors = KeyError\ntry: await work\nexcept errors: pass", False),
    "tests for it": ("try: await work\nexcept Exception as error: isinstance(error, KeyError)", False),
    "suppresses it": ("with contextlib.suppress(KeyError): await work", False),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_library_excuses_an_error_only_if_it_handles_it_there(project, name):
    body, is_reported = WRAPPERS[name]
    project.write("library.py", "import contextlib\nasync def run(work):\n" + textwrap.indent(body, "    "))
    parts = """
        import library
        rows = {"a": 1}
        async def read():
            await steps(); return rows["a"]
        def task(): return library.run(read())
        async def rival(): del rows["a"]
        """
    program = PROGRAM.format(parts=textwrap.dedent(parts), is_disturbed=False, is_racy=True)
    project.watch(program, "--exclude", "library")
    assert [finding["kind"] for finding in project.findings()] == [FAILED] * is_reported


WORKER = """
import asyncio, pytest, pytest_asyncio

pytestmark = pytest.mark.asyncio(loop_scope="module")

class Service:
    def __init__(self): self.queue, self.link, self.state = asyncio.Queue(), "link", "idle"
    def work(self): self.state = "working"
    async def run(self):
        while await self.queue.get():
            if self.state == "idle":
                await asyncio.to_thread(self.work)
                self.state = "done"
            await asyncio.sleep(0); await asyncio.sleep(0)
            try: self.link.upper()
            except Exception: pass
            self.queue.task_done()

@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def service():
    service = Service(); worker = asyncio.create_task(service.run()); await asyncio.sleep(0)
    yield service
    worker.cancel()

async def test_earlier(service): pass

async def test_later(service):
    service.queue.put_nowait(1); await asyncio.sleep(0)
    if {is_racy}: service.link = None
    await service.queue.join()
"""


@is_racy_or_not
def test_a_task_that_began_in_an_earlier_test(project, is_racy):
    project.write("test_worker.py", WORKER.format(is_racy=is_racy))
    project.python("-m", "pytest", "--awaitsan", "--awaitsan-report", "out.jsonl")
    assert [finding["kind"] for finding in project.findings()] == [FAILED] * is_racy
    assert project.records("summary")[-1]["functions_run"] > 0


def test_a_total_that_each_round_builds_on_does_not_gather_their_reads(project):
    source = """
        import asyncio, gc, sys

        class Box: pass

        async def count(box, rounds):
            for _ in range(rounds):
                box.items["count"] = box.items.get("count", 0) + 1
                await asyncio.sleep(0)
            gc.collect()
            return sys.getallocatedblocks()

        async def main():
            box = Box(); box.items = {}
            first, second, third = [await count(box, 500) for _ in range(3)]
            print(third - second)

        asyncio.run(main())
        """
    assert int(project.watch(source)) < 500  # one for each round
