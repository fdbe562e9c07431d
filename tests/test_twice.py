"""`--awaitsan-twice`, on suites that make one call at a time."""

import os
import re
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from awaitsan.integrations.twice.campaign import Campaign, Subject
from awaitsan.integrations.twice.outcomes import difference

RACY = """
import asyncio

class Client:
    def __init__(self, fetch):
        self.fetch, self.token = fetch, None

    async def authorise(self):
        if self.token is None:
            self.token = await self.fetch()
        return self.token

    __aenter__ = authorise

    async def stream(self):
        yield await self.authorise()

    async def __aexit__(self, *_):
        pass
"""
SAFE = RACY.replace("self.token = await self.fetch()", "new = await self.fetch(); self.token = self.token or new")
OPENING = """
import asyncio, os, unittest, httpx, pytest, tokens
from unittest.mock import AsyncMock
from aiohttp import test_utils, web
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

async def fetch():
    return object()

client = tokens.Client(fetch)

async def handle(request):
    await client.authorise()
    return web.Response() if isinstance(request, web.Request) else Response()

app = Starlette(routes=[Route("/", handle)])
"""
ASYNC = "@pytest.mark.asyncio\nasync def test_it():\n    "
SUITES = {
    "await": ASYNC + "assert await client.authorise() is not None",
    "AsyncMock": ASYNC + "mocked = tokens.Client(AsyncMock(side_effect=object))\n    await mocked.authorise()",
    "async with": ASYNC + "async with client as token:\n        assert token",
    "one answer": ASYNC + "mocked = tokens.Client(AsyncMock(side_effect=['token']))\n    await mocked.authorise()",
    "a fake that sleeps": "async def slow():\n    await asyncio.sleep(0)\n    return 'token'\nclient.fetch = slow\n"
    + ASYNC
    + "await client.authorise()",
    "MockTransport": "transport = httpx.MockTransport(lambda request: httpx.Response(200))\n"
    "client.fetch = lambda: transport.handle_async_request(httpx.Request('GET', '/'))\n"
    + ASYNC
    + "await client.authorise()",
    "another transport": "http = httpx.AsyncClient(transport=httpx.ASGITransport(Response()))\n"
    "client.fetch = lambda: http.get('http://127.0.0.1/')\n" + ASYNC + "await client.authorise()",
    "async for": ASYNC + "async for token in client.stream():\n        assert token",
    "a comprehension": ASYNC + "assert all([token async for token in client.stream()])",
    "beside one": ASYNC + "await idle([1 async for _ in none()])\n"
    "    await client.authorise()\nasync def idle(_): pass\nasync def none():\n    yield",
    "anyio": "@pytest.mark.anyio\n@pytest.mark.parametrize('anyio_backend', ['asyncio'])\n"
    "async def test_it(anyio_backend):\n    await client.authorise()",
    "trio": "@pytest.mark.trio\nasync def test_it():\n    await client.authorise()",
    "unittest": "class TestIt(unittest.IsolatedAsyncioTestCase):\n"
    "    async def test_it(self):\n        await client.authorise()",
    "asyncio.run": "def test_it():\n    asyncio.run(client.authorise())",
    "a helper that runs it": "def run(work):\n    return asyncio.run(work)\n"
    "def test_it():\n    assert run(client.authorise())",
    "anyio.run": "import anyio\ndef test_it():\n    assert anyio.run(tokens.Client.authorise, client, backend='trio')",
    "fixture": "import pytest_asyncio\n@pytest_asyncio.fixture\nasync def token():\n"
    "    yield await client.authorise()\n"
    "@pytest.mark.asyncio\nasync def test_it(token):\n    assert token",
    "httpx": ASYNC
    + "http = httpx.AsyncClient(transport=httpx.ASGITransport(app))\n    await http.get('http://127.0.0.1/')",
    "TestClient": "def test_it():\n    assert TestClient(app).get('/').status_code == 200",
    "aiohttp": ASYNC + "site = web.Application()\n    site.router.add_get('/', handle)\n"
    "    async with test_utils.TestClient(test_utils.TestServer(site)) as http:\n        await http.get('/')",
}


def run_suite(project, product, tests, *options):
    project.write("tokens.py", product)
    project.write("test_it.py", (OPENING + textwrap.dedent(tests) + "\n").encode())
    return project.python("-m", "pytest", "-q", "--awaitsan-report=out.jsonl", *options)


@pytest.mark.parametrize("name", SUITES)
def test_one_call_confirms_a_race(project, name):
    run = run_suite(project, RACY, SUITES[name], "--awaitsan-twice")
    assert (run.returncode, [finding["state"] for finding in project.findings()]) == (1, ["Client.token"]), run.stdout
    assert all(part in run.stdout for part in ("Doubled:", "At once:", "In turn:", "mark.awaitsan_twice"))
    assert "takes 2 values" not in run.stdout  # nothing shows whether two objects are equal
    assert ("Made to suspend:" in run.stdout) == (name != "a fake that sleeps")
    assert "1 failed" in run.stdout and "passed" not in run.stdout


@pytest.mark.parametrize("name", ["await", "async with", "async for", "one answer", "trio", "TestClient"])
def test_its_safe_twin_is_contended_and_silent(project, name):
    run = run_suite(project, SAFE, SUITES[name], "--awaitsan-twice")
    assert (run.returncode, project.findings()) == (0, []), run.stdout
    assert "1 call doubled" in run.stdout and "1 contended" in run.stdout


@pytest.mark.parametrize(("product", "status"), [(RACY, 1), (SAFE, 0)], ids=["before the fix", "after it"])
def test_the_marker_is_a_regression_test(project, product, status):
    run = run_suite(project, product, "@pytest.mark.awaitsan_twice\n" + SUITES["await"], "--awaitsan")
    assert run.returncode == status, run.stdout


@pytest.mark.parametrize(("product", "status"), [(RACY, 1), (SAFE, 0)], ids=["racy", "safe"])
@pytest.mark.parametrize("pattern", ["should_", "*_log_in"])
def test_a_suite_may_name_its_tests_in_its_own_way(project, product, status, pattern):
    tests = SUITES["await"].replace("test_it", "should_log_in")
    cached = run_suite(project, product, tests, "--awaitsan-twice")
    run = project.python("-m", "pytest", "-q", "--awaitsan-twice", "-o", f"python_functions={pattern}")
    assert (cached.returncode, run.returncode) == (pytest.ExitCode.NO_TESTS_COLLECTED, status), run.stdout
    assert "1 call doubled" in run.stdout


def test_it_says_why_no_call_was_doubled(project):
    run = run_suite(project, RACY, ASYNC + "await fetch()", "--awaitsan-twice")
    assert "0 calls doubled, as no call of a passing test crossed a window outside test code" in run.stdout


BATCH = """
class Batch:
    def __init__(self, send):
        self.send, self.rows = send, [1]

    async def flush(self):
        if self.rows:
            {body}
"""


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("await self.send(list(self.rows)); self.rows.clear()", 1),
        ("rows = list(self.rows); self.rows.clear(); await self.send(rows)", 0),
    ],
)
def test_one_flush_confirms_that_two_send_the_same_rows(project, body, count):
    tests = ASYNC + "batch = tokens.Batch(AsyncMock())\n    await batch.flush()"
    run = run_suite(project, RACY + BATCH.format(body=body), tests, "--awaitsan-twice")
    assert (run.returncode, len(project.findings())) == (count, count), run.stdout


CHANNEL = """
class Channel:
    def __init__(self, fetch):
        self.fetch, self.sent = fetch, []

    async def send(self):
        if self.sent is None:
            raise RuntimeError("closed")
        token = await self.fetch()
        {fix}
        self.sent.append(token)

    async def close(self):
        self.sent = None
"""


@pytest.mark.parametrize(("fix", "states"), [("pass", ["Channel.sent"]), ("if self.sent is None: return", [])])
def test_two_different_calls_are_paired(project, fix, states):
    test = ASYNC + "channel = tokens.Channel(fetch)\n    await channel.send()\n    await channel.close()"
    run = run_suite(project, RACY + CHANNEL.format(fix=fix), test, "--awaitsan-twice")
    assert [finding["state"] for finding in project.findings()] == states, run.stdout
    assert ("the first raises AttributeError" in run.stdout) == bool(states) and "1 call doubled" in run.stdout


@pytest.mark.parametrize(
    ("body", "count"), [("return dict()", 0), ("await asyncio.sleep(0)", 1), ("async for _ in self.feed(): pass", 1)]
)
def test_a_mock_suspends_only_if_what_it_replaces_can(project, body, count):
    product = RACY.replace("self.fetch()", "self.make()") + f"    async def make(self):\n        {body}\n"
    test = (
        ASYNC + "with unittest.mock.patch.object(client, 'make', side_effect=object):\n        await client.authorise()"
    )
    run = run_suite(project, product, test, "--awaitsan-twice")
    assert len(project.findings()) == count, run.stdout


MANY = "@pytest.mark.parametrize('n', range(6))\n@pytest.mark.asyncio\nasync def test_it(n):\n"
MANY += "    own = tokens.Client(fetch)\n    await own.authorise()"


def test_under_xdist_one_bug_fails_one_test_and_is_printed_once(project):
    run = run_suite(project, RACY, MANY, "--awaitsan-twice", "-n2", "--junitxml=junit.xml")
    assert "1 failed, 5 passed" in run.stdout and run.stdout.count("Doubled:") == 1, run.stdout
    cases = list(ElementTree.parse(project.root / "junit.xml").iter("testcase"))
    assert sorted(case.find("failure") is not None for case in cases) == [False] * 5 + [True]


def test_a_warning_changes_no_result(project):
    run = run_suite(project, RACY, MANY, "--awaitsan-twice", "--awaitsan-warn")
    assert (run.returncode, len(project.findings())) == (0, 1) and "6 passed" in run.stdout


def test_the_time_can_be_limited(project):
    run = run_suite(project, RACY, MANY, "--awaitsan-twice", "--awaitsan-twice-limit=0")
    assert run.returncode == 0 and "left untried" in run.stdout


def test_it_works_where_there_is_no_fork(project):
    project.write("conftest.py", "import asyncio, os, random, concurrent.futures.thread\ndel os.fork\n")
    assert run_suite(project, RACY, SUITES["await"], "--awaitsan-twice").returncode == 1
    assert len(project.findings()) == 1


@pytest.mark.skipif(os.name == "nt", reason="signal 0 is no probe there")
@pytest.mark.parametrize("mishap", ["await asyncio.sleep(600)", "os._exit(9)"])
def test_a_twin_that_hangs_or_crashes_changes_nothing_and_is_gone(project, mishap):
    product = RACY + textwrap.dedent(f"""
        import os
        calls = []
        async def once(client):
            calls.append(1)
            if len(calls) > 1:
                open("pid", "w").write(str(os.getpid()))
                {mishap}
            await client.authorise()
        """)
    run = run_suite(project, product, ASYNC + "await tokens.once(client)", "--awaitsan-twice")
    assert run.returncode == 0, run.stdout
    with pytest.raises(ProcessLookupError):
        os.kill(int((project.root / "pid").read_text()), 0)


SHOP = (
    RACY
    + """
from sqlalchemy import text

async def sell(session):
    stock = await session.scalar(text("SELECT stock FROM items WHERE id = 1"))
    await session.execute(text("UPDATE items SET stock = :left WHERE id = 1"), {"left": stock - 1})
    await session.commit()
"""
)
WITH_A_DATABASE = """
from sqlalchemy import text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

@pytest.mark.asyncio
async def test_it(tmp_path):
    engine = create_async_engine(f"sqlite+aiosqlite:///{{tmp_path}}/db")
    sessions = async_sessionmaker(engine)
    shared = sessions()
    await shared.execute(text("CREATE TABLE items AS SELECT 1 AS id, 5 AS stock"))
    try:
        await tokens.sell({session})
    finally:
        await engine.dispose()
"""


def test_a_race_in_a_store_is_confirmed(project):
    run_suite(project, SHOP, WITH_A_DATABASE.format(session="sessions()"), "--awaitsan-twice")
    assert [(finding["store"], finding["state"]) for finding in project.findings()] == [("sql", "items.stock")]


def test_one_session_for_every_call_cannot_be_doubled(project):
    run = run_suite(project, SHOP, WITH_A_DATABASE.format(session="shared"), "--awaitsan-twice")
    assert (run.returncode, project.findings()) == (0, []) and "one database session" in run.stdout, run.stdout


def test_coverage_lists_what_was_not_tried(project):
    project.write("tokens.py", RACY)
    project.write("main.py", "import asyncio, bank, tokens\nasyncio.run(bank.race())\n")
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    table = project.awaitsan("report", "out.jsonl", "--format", "coverage").stdout
    assert "never run        Client.authorise: self.token" in table and "Account.deposit" not in table
    assert "never run" in project.awaitsan("report", "out.jsonl", "--format", "html").stdout


def test_a_bug_that_two_benches_show_at_once_is_kept_once(project):
    run_suite(project, RACY, SUITES["await"], "--awaitsan-twice")
    (record,) = project.findings()
    both_have_seen_it = threading.Barrier(2, timeout=30)

    class Bench:
        is_broken = False

        def ask(self, order):
            if order["at_once"]:
                return {"results": "they return different values", "findings": [record], "suspended": [], "errors": 0}
            both_have_seen_it.wait()
            return {"results": "both return the same object", "fakes": {}, "errors": 0}

    subjects = [Subject(name, "test_it.py", 0, {"a window": "test_it.py:1:0:0"}) for name in "ab"]
    campaign = Campaign(subjects, str(project.root), (), None)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda bench: campaign.work(bench, int), [Bench(), Bench()]))
    assert (len(campaign.findings), campaign.tally.doubled) == (1, 2)


REGISTRY = """
import asyncio

class Registry:
    def __init__(self, fetch):
        self.fetch, self.names, self.lock = fetch, {{}}, {lock}

    async def add(self, name):
        async with self.lock:
            if name in self.names:
                raise {error}(name)
            self.names[name] = await self.fetch()
"""
UNCONFIRMED = "1 race seen but not confirmed"


@pytest.mark.parametrize(
    ("lock", "error", "count", "is_undecided"),
    [(2, "ValueError", 1, False), (1, "ValueError", 0, False), (2, "RuntimeError", 0, True)],
)
def test_a_call_that_is_refused_in_turn_gets_past_its_guard(project, lock, error, count, is_undecided):
    product = RACY + REGISTRY.format(lock=f"asyncio.Semaphore({lock})", error=error)
    run = run_suite(project, product, ASYNC + "names = tokens.Registry(fetch); await names.add(1)", "--awaitsan-twice")
    assert (len(project.findings()), UNCONFIRMED in run.stdout) == (count, is_undecided), run.stdout
    lead = r"\n  Registry.names\S* at tokens.py:\d+ \[check-then-act\], in test_it.py::test_it\n"
    assert bool(re.search(lead, run.stdout)) == is_undecided


@pytest.mark.parametrize("has_a_plain_test", [True, False])
def test_calls_that_fail_in_turn_leave_room_for_other_tests(project, has_a_plain_test):
    tests = f"@pytest.mark.parametrize('n', range({3 + has_a_plain_test}))\n" + ASYNC.replace("()", "(n)")
    tests += "await asyncio.sleep(0.3 * (n == 3))\n    last = AsyncMock(side_effect=[1, 1 if n == 3 else OSError])\n"
    tests += "    own = tokens.Client(fetch)\n    await tokens.use(own, last)"
    product = RACY + "async def use(client, last):\n    await client.authorise()\n    await last()\n"
    run = run_suite(project, product, tests, "--awaitsan-twice")
    assert (len(project.findings()), UNCONFIRMED in run.stdout) == (has_a_plain_test, not has_a_plain_test), run.stdout


CLAIM = """
class Jobs:
    count = 0

    async def run(self, store):
        if await store.claim() or {}:
            count = self.count
            await store.write()
            self.count = count + 1
"""
FAKE_STORE = """
class Store:
    is_taken = False
    async def read(self): return self.is_taken
    async def write(self): self.is_taken = True
    async def claim(self):
        if await self.read():
            return False
        await self.write()
        return True
"""


@pytest.mark.parametrize("is_racy", [True, False])
def test_a_fake_that_is_made_of_others_stays_one_operation(project, is_racy):
    test = FAKE_STORE + ASYNC + "jobs, store = tokens.Jobs(), Store()\n    await jobs.run(store)"
    run = run_suite(project, RACY + CLAIM.format(is_racy), test, "--awaitsan-twice")
    assert [finding["state"] for finding in project.findings()] == ["Jobs.count"] * is_racy, run.stdout


def test_a_twin_that_is_held_goes_on_while_the_clock_is_frozen(project):
    locked = RACY.replace("None\n", "None\n        self.lock = asyncio.Lock()\n", 1)
    locked += "async def use(client):\n    async with client.lock:\n        await client.authorise()\n"
    test = ASYNC + "with unittest.mock.patch('time.monotonic', lambda: 5.0):\n        await tokens.use(client)"
    assert "1 suspended and 1 contended" in run_suite(project, locked, test, "--awaitsan-twice").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_no_process_that_a_hook_starts_is_left(project):
    hooks = """
        import subprocess

        def pytest_configure(config):
            config.server = subprocess.Popen(["sleep", "60"])
            print(config.server.pid, file=open("pids", "a"), flush=True)

        def pytest_unconfigure(config):
            config.server.kill()
            config.server.wait()
    """
    project.write("conftest.py", hooks)
    run_suite(project, SAFE, SUITES["await"], "--awaitsan-twice")
    commands = [Path("/proc", pid, "cmdline") for pid in (project.root / "pids").read_text().split()]
    assert [command.exists() and bool(command.read_bytes()) for command in commands] == [False, False]


NOTES = """
import time
lock = asyncio.Lock()

async def note(path, fetch):
    {}:
        old = path.read_text()
        await fetch()
        path.write_text({})
"""


@pytest.mark.parametrize(
    ("guard", "text", "count"),
    [
        ("if True", "old + 'b'", 1),
        ("if True", "old.upper()", 0),
        ("if True", "old[0] + str(time.time())", 0),
        ("async with lock", "old + 'b'", 0),
    ],
)
def test_what_a_file_ends_up_with_is_an_outcome(project, guard, text, count):
    test = ASYNC.replace("()", "(tmp_path)")
    test += "(path := tmp_path / 'notes').write_text('a')\n    await tokens.note(path, fetch)"
    run = run_suite(project, RACY + NOTES.format(guard, text), test, "--awaitsan-twice")
    assert len(project.findings()) == count and "1 call doubled" in run.stdout, run.stdout


def test_the_fake_that_is_named_is_the_one_whose_work_is_done_twice():
    at_once, in_turn = (
        {"results": "", "fakes": {"close": closed, "open": opened}} for closed, opened in [(1, 2), (2, 1)]
    )
    assert difference(at_once, in_turn, "") == ("; open is called 2 times", "; it is called 1 time")
