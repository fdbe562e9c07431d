"""Production mode: sampling, the application's own log, and real servers on loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

JSON_LOG = """
import asyncio, structlog, awaitsan, bank
structlog.configure([structlog.contextvars.merge_contextvars, structlog.processors.JSONRenderer()])
"""

APP = """
import asyncio, os, structlog, awaitsan, bank
structlog.configure(
    [structlog.processors.JSONRenderer()], logger_factory=structlog.WriteLoggerFactory(open("app.log", "a"))
)
awaitsan.install(sample_rate=0.5)

async def app(scope, receive, send):
    if scope["type"] == "http":
        await bank.race()
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"ok"})
"""


def events(log, kind):
    """awaitsan's events among the complete lines of a log."""
    records = [json.loads(line) for line in log.split("\n")[:-1] if line.startswith("{")]
    return [record for record in records if record.get("type") == kind]


def repeat_until(done, step=lambda: time.sleep(0.05)):
    deadline = time.monotonic() + 120  # only so that a broken build ends
    while not done():
        assert time.monotonic() < deadline, "gave up waiting"
        step()


@contextlib.contextmanager
def running(project, *words, **options):
    with open(project.root / "stderr.txt", "w") as stderr:
        process = subprocess.Popen(
            [sys.executable, *words],
            cwd=project.root,
            env=project.environment(),
            stderr=stderr,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print((project.root / "stderr.txt").read_text()[-4000:])


@pytest.mark.parametrize(
    ("command", "workers"),
    [
        ("uvicorn app:app --no-access-log --fd {fd} --workers 2 --timeout-worker-healthcheck 60", 2),
        ("uvicorn app:app --no-access-log --fd {fd} --reload --loop asyncio", 1),
        ("gunicorn app:app --no-control-socket --bind fd://{fd} -k uvicorn.workers.UvicornWorker -w 2", 2),
        ("gunicorn app:app --no-control-socket --bind fd://{fd} -k uvicorn.workers.UvicornWorker -w 2 --preload", 2),
    ],
    ids=["uvicorn workers", "uvicorn reload", "gunicorn", "gunicorn preload"],
)
def test_every_worker_of_a_server_logs_the_bug_once(project, command, workers):
    project.write("app.py", APP)
    log = project.write("app.log", "")

    def request(port):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", "/")
            assert connection.getresponse().read() == b"ok"

    def pids():
        return [event["origin"]["pid"] for event in events(log.read_text(), "finding")]

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(4) as pool:
        fd, ports = listener.fileno(), [listener.getsockname()[1]] * 8
        with running(project, "-m", *command.format(fd=fd).split(), pass_fds=[fd]):
            repeat_until(lambda: len(set(pids())) == workers, lambda: list(pool.map(request, ports)))
    assert len(pids()) == workers
    [merged] = json.loads(project.awaitsan("report", "app.log", "--format", "json").stdout)
    assert (merged["state"], merged["processes"]) == ("Account.balance", workers)


@pytest.mark.parametrize("library", ["asyncio", "uvloop", "trio"])
def test_endless_coroutines_are_sampled_and_summaries_survive_a_kill(project, library):
    project.write(
        "main.py",
        f"""
        import anyio, awaitsan
        awaitsan.install(sample_rate=0.2, summary_interval=0.1, report="out.jsonl")
        racy = safe = 0

        async def work(lock):
            global racy, safe
            while True:
                before = racy
                await anyio.sleep(0.001)
                racy = before + 1
                async with lock:
                    before = safe
                    await anyio.sleep(0)
                    safe = before + 1

        async def main():
            lock = anyio.Lock()
            async with anyio.create_task_group() as group:
                for _ in range(4):
                    group.start_soon(work, lock)

        if {library!r} == "trio":
            anyio.run(main, backend="trio")
        else:
            anyio.run(main, backend_options={{"use_uvloop": {library == "uvloop"}}})
        """,
    )
    log = project.write("out.jsonl", "")

    def totals():
        return {sum(summary["counts"].values()) for summary in events(log.read_text(), "summary")}

    with running(project, "main.py") as process:
        repeat_until(lambda: len(totals() - {0}) >= 3 or process.poll() is not None)
    assert [event["state"] for event in events(log.read_text(), "finding")] == ["racy"]
    report = project.awaitsan("report", "out.jsonl").stdout
    assert f"Seen {max(totals())} times in 1 process" in report
    assert "sampled" in report


def test_a_quiet_service_still_logs_summaries(project):
    program = "awaitsan.install(sample_rate=0.1, summary_interval=0.1)\nasyncio.run(asyncio.Event().wait())\n"
    project.write("main.py", JSON_LOG + program)
    log = project.root / "app.log"
    with log.open("w") as stdout, running(project, "-u", "main.py", stdout=stdout):
        repeat_until(lambda: len(events(log.read_text(), "summary")) >= 3)
    assert re.search(r"(no|0) findings from 1 process.* sampled", project.awaitsan("report", "app.log").stdout)


def test_events_name_the_requests_and_nothing_else(project):
    program = """
        configuration = structlog.get_config()
        awaitsan.install(sample_rate=1, context_keys=["request_id"], report="out.jsonl")
        cards = {}

        async def charge(request_id, card):
            structlog.contextvars.bind_contextvars(request_id=request_id, password="SECRET".lower())
            before = cards[card]
            await asyncio.sleep(0)
            cards[card] = before + 1

        async def main():
            card = "SECRET".lower()
            cards[card] = 987654321000
            for _ in range(3):
                await asyncio.gather(charge("r-1", card), charge("r-2", card))

        asyncio.run(main())
        assert structlog.get_config() == configuration
        """
    project.write("main.py", JSON_LOG + textwrap.dedent(program))
    run = project.python("main.py")
    assert (run.returncode, run.stderr) == (0, "")
    [event] = events(run.stdout, "finding")
    assert event["event"] == "awaitsan.finding"
    assert "request_id" not in event
    assert event["first"]["task"]["context"] == {"request_id": "r-2"}
    assert event["other"]["task"]["context"] == {"request_id": "r-1"}
    assert events(run.stdout, "summary")[-1]["counts"] == {event["fingerprint"]: 3}
    everything = run.stdout + (project.root / "out.jsonl").read_text()
    assert [word for word in ("secret", "password", "987654321") if word in everything] == []


def test_events_stay_under_8_kb(project):
    name = "é" * 200
    program = f"""
        awaitsan.install(sample_rate=1, context_keys=["request_id"])

        async def {name}(depth, account):
            if depth:
                return await {name}(depth - 1, account)
            structlog.contextvars.bind_contextvars(request_id="r" * 10_000)
            asyncio.current_task().set_name("t" * 10_000)
            before = account.balance  # {"é" * 5000}
            await asyncio.sleep(0)
            account.balance = before + 1  # {"é" * 5000}

        async def main(account):
            await asyncio.gather({name}(100, account), {name}(100, account))

        for number in range(400):
            __import__(f"a_module_with_a_rather_long_name_{{number}}")
        asyncio.run(main(bank.Account()))
        """
    for number in range(400):
        project.write(f"a_module_with_a_rather_long_name_{number}.py", "")
    project.write("main.py", JSON_LOG + textwrap.dedent(program))
    run = project.python("main.py")
    assert len(events(run.stdout, "finding")) == 1, run.stderr
    assert max(len(line.encode()) for line in run.stdout.splitlines()) < 8192


def test_without_a_structlog_configuration_events_go_to_standard_error(project):
    run = project.awaitsan("run", "--sample-rate", "1", "main.py")
    assert (run.returncode, run.stdout) == (0, "1\n")
    assert "awaitsan.finding" in run.stderr


def test_a_logger_that_raises_never_reaches_the_program(project):
    project.write(
        "app.py",
        """
        import awaitsan, structlog
        structlog.configure([lambda *event: 1 / 0])
        awaitsan.install(sample_rate=1, report="out.jsonl")
        import main
        """,
    )
    run = project.python("app.py", _AWAITSAN_FAULTS_ARE_FATAL="")
    assert (run.returncode, run.stdout) == (0, "1\n"), run.stderr
    assert run.stderr.count("ZeroDivisionError") <= 1
    assert len(project.findings()) == 1


@pytest.mark.parametrize("report", ["/dev/full", "main.py/unwritable.jsonl"])
def test_a_report_that_cannot_be_written_never_reaches_the_program(project, report):
    if report == "/dev/full" and not os.path.exists(report):
        pytest.skip("this system has no /dev/full")
    project.write("app.py", JSON_LOG + f"awaitsan.install(sample_rate=1, report={report!r})\nimport main\n")
    run = project.python("app.py", _AWAITSAN_FAULTS_ARE_FATAL="")
    assert run.returncode == 0, run.stderr
    assert "1" in run.stdout.splitlines()
    assert len(events(run.stdout, "finding")) == 1


def test_rate_zero_in_the_environment_switches_everything_off(project):
    program = """
        import sys, threading
        before = bank.Account.deposit.__code__, list(sys.meta_path)
        awaitsan.install(sample_rate=1)
        import main
        assert (bank.Account.deposit.__code__, sys.meta_path) == before
        assert threading.active_count() == 1
        """
    project.write("app.py", JSON_LOG + textwrap.dedent(program))
    run = project.python("app.py", AWAITSAN_SAMPLE_RATE="0")
    assert (run.returncode, run.stdout, run.stderr) == (0, "1\n", "")


SWAPPED = """
import asyncio, json, time
import ledger

def is_rewritten(function):
    return "awaitsan" in type(function.__code__.co_consts[-1]).__module__

async def main():
    book, seen, deadline = ledger.Ledger(), set(), time.monotonic() + 60
    while (len(seen) < {states} or '"finding"' not in open("out.jsonl").read()) and time.monotonic() < deadline:
        await asyncio.gather(ledger.add(book), ledger.add(book))
        seen.add(is_rewritten(ledger.Ledger.total.fget))
        assert is_rewritten(ledger.add) and is_rewritten(ledger.make_adder)
        assert ledger.Ledger.store.__code__ in ledger.MARKED
    print(json.dumps(sorted(seen)))

asyncio.run(main())
"""
LEDGER = """
import asyncio

class Ledger:
    _total = 0

    @property
    def total(self):
        return self._total

    def store(self, total):
        self._total = total

MARKED = [Ledger.store.__code__]

def make_adder(book):
    return lambda: book.store(book.total + 1)

async def add(book):
    total = book.total
    await asyncio.sleep(0)
    book.store(total + 1)
"""


def test_sampling_unpacks_no_function_that_never_runs(project):
    project.write("library.py", "".join(f"def unused_{n}(box):\n    return box.value\n" for n in range(50)))
    project.write("main.py", "import asyncio, library\nasyncio.run(asyncio.sleep(0.3))\n")
    project.awaitsan("run", "--sample-rate", "0.05", "--report", "out.jsonl", "main.py")
    summary = project.records("summary")[-1]
    assert "library" in summary["modules"] and summary["functions_run"] == 0


def test_lambdas_on_one_line_keep_their_own_code(project):
    project.write(
        "shapes.py",
        """
        class Square:
            width, height = 1, 2
            side = property(lambda self: self.width, lambda self, value: setattr(self, "width", value))

        first, second = lambda: Square.width, lambda: Square.height
        """,
    )
    program = """
        import asyncio, shapes

        async def main():
            for _ in range(10):
                await asyncio.sleep(0.01)
                print(shapes.first(), shapes.second(), shapes.Square().side)

        asyncio.run(main())
    """
    project.write("main.py", program)
    run = project.awaitsan("run", "--sample-rate", "0.01", "main.py")
    assert run.stdout == "1 2 1\n" * 10, run.stderr


def test_plain_functions_run_their_own_code_between_bursts_and_are_watched_in_them(project):
    expected = [False, True] if sys.version_info < (3, 13) else [True]
    project.write("ledger.py", LEDGER)
    project.write("main.py", SWAPPED.format(states=len(expected)))
    run = project.awaitsan("run", "--sample-rate", "0.1", "--report", "out.jsonl", "main.py")
    assert json.loads(run.stdout) == expected, run.stderr
    assert [finding["state"] for finding in project.findings()] == ["Ledger._total"]


AWAITS_AN_OLD_CHILD = """
import asyncio, awaitsan

class Client:
    link = None

    async def read(self):
        try:
            await asyncio.Event().wait()
        finally:
            self.link = None

    async def supervise(self):
        async with asyncio.TaskGroup() as group:
            group.create_task(self.read())

    async def reconnect(self, task):
        if self.link is not None:
            asyncio.get_running_loop().call_soon(task.cancel)
            await {wait}
            self.link = object()

async def main():
    client = Client()
    client.link, task = object(), asyncio.create_task(client.{child}())
    await asyncio.sleep(0.01)
    with awaitsan.watch() as findings:
        await client.reconnect(task)
    print([str(finding.kind) for finding in findings])

with awaitsan.watch():
    pass
asyncio.run(main())
"""


@pytest.mark.parametrize("child", ["read", "supervise"])
@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        ("asyncio.wait([task])", []),
        ("asyncio.gather(task, return_exceptions=True)", []),
        ("asyncio.sleep(0.01)", ["check-then-act"]),
    ],
)
def test_an_awaited_task_from_before_watching_began_is_no_rival(project, child, wait, expected):
    project.write("main.py", AWAITS_AN_OLD_CHILD.format(child=child, wait=wait))
    run = project.python("main.py")
    assert run.stdout == f"{expected}\n", run.stderr
