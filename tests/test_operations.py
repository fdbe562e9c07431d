"""Findings reach the places where a team looks, and none is hidden on the way."""

import json
import os
import re
import textwrap
from pathlib import Path

import pytest
from handlers import kinds

RACE = "import asyncio, bank\nasyncio.run(bank.race())\n"
RECIPES = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parent.parent / "docs/production.md").read_text(), re.DOTALL
)
LOGGING = "import logging\nlogging.basicConfig(filename='app.log', level={})\n"
STRUCTLOG = (
    "import structlog\nstructlog.configure({}, logger_factory=structlog.PrintLoggerFactory(open('app.log', 'w')))\n"
)
AS_JSON = "[structlog.processors.JSONRenderer()]"
ROUTES = {
    "logging": (LOGGING.format(30), "app.log"),
    "logging above the level": (LOGGING.format(40), "stderr"),
    "nothing": ("", "stderr"),
    "structlog": (STRUCTLOG.format(AS_JSON), "app.log"),
    "structlog for a console": (STRUCTLOG.format("[structlog.dev.ConsoleRenderer()]"), "app.log"),
    "structlog as pairs": (STRUCTLOG.format("[structlog.processors.KeyValueRenderer()]"), "app.log"),
    "an async logger": (STRUCTLOG.format(f"{AS_JSON}, structlog.stdlib.AsyncBoundLogger"), "app.log"),
    "structlog above the level": (STRUCTLOG.format(f"{AS_JSON}, structlog.make_filtering_bound_logger(40)"), "stderr"),
}


def merged(project, name):
    return json.loads(project.awaitsan("report", name, "--format", "json").stdout)


@pytest.fixture
def finding(project):
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    return project.findings()[0]


@pytest.mark.parametrize("name", ROUTES)
def test_each_route_delivers_a_finding_that_can_be_read_back(project, name):
    setup, where = ROUTES[name]
    project.write("main.py", f"{setup}import awaitsan\nawaitsan.install(sample_rate=1)\n{RACE}")
    project.write("stderr", project.python("main.py").stderr.encode())
    assert [found["state"] for found in merged(project, where)] == ["Account.balance"]


def test_a_handler_that_closes_first_loses_no_count(project):
    queued = """
        import atexit, awaitsan, logging.handlers, queue
        awaitsan.install(sample_rate=1)
        records = queue.Queue()
        listener = logging.handlers.QueueListener(records, logging.FileHandler("app.log"))
        logging.basicConfig(level=logging.INFO, handlers=[logging.handlers.QueueHandler(records)])
        listener.start()
        atexit.register(listener.stop)
        """
    project.write("main.py", textwrap.dedent(queued) + RACE * 3)
    project.python("main.py")
    assert [found["count"] for found in merged(project, "app.log")] == [3]


def test_on_finding_may_raise_and_a_finding_prints_as_its_report(project):
    project.write(
        "main.py", f"import awaitsan\nawaitsan.install(sample_rate=1, on_finding=lambda f: print(f) or 1 / 0)\n{RACE}"
    )
    run = project.python("main.py")
    assert run.returncode == 0 and run.stdout.startswith("awaitsan: lost update of Account.balance")
    assert "on_finding raised ZeroDivisionError" in run.stderr


def recipe(word):
    return next(block for block in RECIPES if word in block).replace("sample_rate=0.01", "sample_rate=1")


def test_the_recipe_for_sentry(project):
    transport = """
        import sentry_sdk

        class Printing(sentry_sdk.transport.Transport):
            def capture_envelope(self, envelope):
                if event := envelope.get_event():
                    print(*event["fingerprint"], event["message"].splitlines()[0])

        sentry_sdk.init("http://key@127.0.0.1/1", transport=Printing, default_integrations=False)
        """
    project.write("main.py", textwrap.dedent(transport) + recipe("sentry_sdk") + RACE * 2)
    assert re.fullmatch(
        r"awaitsan [0-9a-f]{16} awaitsan: lost update of Account.balance\n", project.python("main.py").stdout
    )


def test_the_recipe_for_opentelemetry(project):
    traced = """
        import asyncio, bank
        from opentelemetry.sdk.trace import TracerProvider
        with TracerProvider().get_tracer("app").start_as_current_span("request") as span:
            asyncio.run(bank.race())
        print(*[(event.name, event.attributes["state"]) for event in span.events])
        """
    project.write("main.py", recipe("opentelemetry") + textwrap.dedent(traced))
    assert project.python("main.py").stdout == "('awaitsan.finding', 'Account.balance')\n"


SERVED = """
import asyncio, bank, httpx
account = bank.Account()
{app}
async def main():
    async with {client} as http:
        await asyncio.gather(*(http.post("/shop/wallets/" + name[::-1]) for name in ("terces", "neddih")))
asyncio.run(main())
"""
THROUGH_ASGI = "httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url='http://127.0.0.1')"
FRAMEWORKS = {
    "starlette": """
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Mount, Route
        async def wallet(request):
            await account.deposit(1)
            return Response()
        app = Starlette(routes=[Mount("/shop", routes=[Route("/wallets/{user}", wallet, methods=["POST"])])])
        """,
    "fastapi": """
        from fastapi import APIRouter, FastAPI
        app, router = FastAPI(), APIRouter()
        @app.middleware("http")
        async def middleware(request, call_next):
            return await call_next(request)
        @router.post("/wallets/{user}")
        async def wallet(user: str):
            await account.deposit(1)
        app.include_router(router, prefix="/shop")
        """,
    "aiohttp": """
        from aiohttp import test_utils, web
        async def wallet(request):
            await account.deposit(1)
            return web.Response()
        app = web.Application()
        app.router.add_post("/shop/wallets/{user}", wallet)
        """,
    "django": """
        from django.conf import settings
        settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"], SECRET_KEY="x")
        from django.core.asgi import get_asgi_application
        from django.http import HttpResponse
        from django.urls import path
        async def wallet(request, user):
            await account.deposit(1)
            return HttpResponse()
        urlpatterns, app = [path("shop/wallets/<user>", wallet)], get_asgi_application()
        """,
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_task_is_named_by_its_route_and_the_framework_is_folded(project, name):
    client = "test_utils.TestClient(test_utils.TestServer(app))" if name == "aiohttp" else THROUGH_ASGI
    project.write("bank.py", (project.root / "bank.py").read_text().replace("sleep(0)", "sleep(0.3)"))
    project.write("main.py", SERVED.format(app=textwrap.dedent(FRAMEWORKS[name]), client=client))
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    (found,) = project.findings()
    route = "POST /shop/wallets/" + ("<user>" if name == "django" else "{user}")
    assert [found[role]["task"].get("request") for role in ("first", "other", "then")] == [route] * 3
    assert route in run.stderr and len(run.stderr.splitlines()) <= 30 and f"{name}/" not in run.stderr
    assert "secret" not in (project.root / "out.jsonl").read_text()
    assert f"{name}/" in project.awaitsan("report", "out.jsonl", "--all-frames").stdout


def test_a_middleware_learns_the_route_that_was_found_behind_a_synchronous_one(project):
    project.watch("""
        import asyncio, django
        from django.conf import settings
        from django.http import HttpResponse
        from django.urls import path
        from django.utils.decorators import async_only_middleware, sync_only_middleware

        counts, both = {"hits": 0}, asyncio.Barrier(2)

        @async_only_middleware
        def counting(respond):
            async def middleware(request):
                response = await respond(request)
                hits = counts["hits"]
                await both.wait()
                counts["hits"] = hits + 1
                return response
            return middleware

        @sync_only_middleware
        def blocking(respond):
            return lambda request: respond(request)

        async def view(request):
            return HttpResponse()

        urlpatterns, chain = [path("hit", view)], ["__main__.counting", "__main__.blocking"]
        settings.configure(ROOT_URLCONF="__main__", MIDDLEWARE=chain, ALLOWED_HOSTS=["*"], SECRET_KEY="x")
        django.setup()
        from django.test import AsyncClient

        async def main():
            await asyncio.gather(AsyncClient().get("/hit"), AsyncClient().get("/hit"))

        asyncio.run(main())
    """)
    assert [found["then"]["task"].get("request") for found in project.findings()] == ["GET /hit"]


@pytest.mark.skipif(os.name == "nt", reason="SIGTERM cannot be caught there")
def test_sigterm_leaves_the_closing_line_and_the_last_counts(project):
    main = "async def main():\n    for _ in range(5):\n        await bank.race()\n"
    main += "    os.kill(os.getpid(), 15)\n    await asyncio.sleep(9)\n"
    project.write("main.py", f"import asyncio, bank, os\n{main}asyncio.run(main())\n")
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert run.returncode == -15 and "awaitsan: 1 finding" in run.stderr
    assert [found["count"] for found in merged(project, "out.jsonl")] == [5]


def test_check_fails_on_new_findings_and_on_no_evidence(project, finding):
    project.write("empty", "")
    words = [
        ["out.jsonl"],
        ["out.jsonl", "--check"],
        ["out.jsonl", "--check", "--baseline", "out.jsonl"],
        ["empty", "--check"],
    ]
    assert [project.awaitsan("report", *given).returncode for given in words] == [0, 66, 0, 2]


def test_records_are_found_however_deep_a_log_store_has_put_them(project, finding):
    later = finding | {"fingerprint": "f" * 16, "time": "2030-01-01T01:30:00+02:00"}
    export = {
        "events": [{"message": "WARNING " + json.dumps(finding)}, {"payload": {"values": [["1", json.dumps(later)]]}}]
    }
    project.write("export", json.dumps(export))
    assert len(merged(project, "export")) == 2
    assert "2029-12-31 23:30:00 UTC" in project.awaitsan("report", "export").stdout


def test_sarif_marks_the_statement(project, finding):
    sarif = json.loads(project.awaitsan("report", "out.jsonl", "--format", "sarif").stdout)
    region = sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]
    line = (project.root / "bank.py").read_text().splitlines()[region["startLine"] - 1]
    assert line[region["startColumn"] - 1 : region["endColumn"] - 1] == line.strip()


def test_a_source_edited_during_the_run_is_quoted_as_it_ran(project):
    project.write(
        "main.py", "import asyncio, bank\nopen('bank.py', 'w').write('# new\\n' * 30)\nasyncio.run(bank.race())\n"
    )
    assert "self.balance = before + amount" in project.awaitsan("run", "main.py").stderr


@pytest.mark.parametrize(
    "option", ["--reruns=1", pytest.param("--forked", marks=pytest.mark.skipif(os.name == "nt", reason="no fork"))]
)
def test_another_plugin_hides_no_race(project, option):
    body = "    runs.append(1)\n    if len(runs) == 1:\n        asyncio.run(bank.race())\n"
    project.write("test_it.py", f"import asyncio, bank\nruns = []\ndef test_once():\n{body}")
    if project.python("-m", "pytest", option).returncode:
        pytest.skip(f"the plugin for {option} does not work with this release of pytest")
    run = project.python("-m", "pytest", "--awaitsan", option)
    assert run.returncode == 1 and "before + amount" in run.stdout and "awaitsan: 1 finding;" in run.stdout


def test_a_bug_that_fails_twelve_tests_is_printed_once(project):
    test = "@pytest.mark.parametrize('n', range(12))\ndef test_it(n):\n    asyncio.run(bank.race())\n"
    project.write("test_it.py", f"import asyncio, bank, pytest\n{test}")
    run = project.python("-m", "pytest", "--awaitsan", CI="true")
    assert "12 failed" in run.stdout and run.stdout.count("write is lost") == 1


def test_the_cap_is_named_and_the_report_grows_with_its_findings(project):
    handler = "async def f{0}(o):\n    n = o.n\n    await asyncio.sleep(0)\n    o.n = n + 1\n"
    main = "async def main():\n    for i in range(2100):\n        o, f = O(), globals()[f'f{i}']\n"
    main += "        await asyncio.gather(f(o), f(o))\n"
    handlers = "".join(map(handler.format, range(2100)))
    project.write("main.py", f"import asyncio\nclass O:\n    n = 0\n{handlers}{main}asyncio.run(main())\n")
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert "2,000 findings, and 100 occurrences of further findings were left out" in run.stderr
    findings = sum(len(json.dumps(record)) for record in project.records("finding"))
    assert (project.root / "out.jsonl").stat().st_size < 2 * findings


def test_a_watch_that_saw_nothing_says_so(project):
    cell = "import awaitsan\nwith awaitsan.watch():\n    pass\n"
    assert "saw no watched code run" in project.python("-c", cell).stderr
    project.write("main.py", cell)
    assert project.python("main.py").stderr == ""


@pytest.mark.parametrize(
    ("handle", "states"),
    [
        ("total = self.total; await work(); self.total = total + 1", ["self.total"]),
        ("count, link = self.both(); await work(); self.count = count + 1; self.link = [link]", ["count", "link"]),
    ],
)
@pytest.mark.parametrize("lock", ["self.lock", "asyncio.Lock()"])
def test_coverage_lists_each_window_behind_a_helper_once_and_sees_it_tried(project, handle, states, lock):
    more = """
        lock = asyncio.Lock()

        @property
        def total(self):
            return self.count

        @total.setter
        def total(self, count):
            self.count = count

        def both(self):
            return self.count, self.link
    """
    assert bool(kinds(project, True, f"async with {lock}: {handle}", more)) == (lock != "self.lock")
    rows = json.loads(project.awaitsan("report", "out.jsonl", "--format=coverage-json").stdout)
    found = sorted((row["state"], row["reached"]) for row in rows if row["function"] == "Service.handle")
    assert found == [(state, "contended") for state in states]


@pytest.mark.parametrize("options", [(), ("--predict",), ("--strict",)])
def test_a_window_that_spans_modules_is_counted_in_each_mode(project, options):
    project.write("line.py", "link = 1\ndef is_open(): return link\ndef drop():\n    global link\n    link = None\n")
    close = "async def close():\n    if line.is_open():\n        await asyncio.sleep(0)\n        line.drop()\n"
    project.watch(f"import asyncio, line\n{close}asyncio.run(close())", *options)
    assert project.records("summary")[-1]["windows"] == {"listed": 1, "ran": 1, "crossed": 1, "overlapped": 0}


def test_explain_lists_windows_and_runs_nothing(project):
    project.write("bank.py", (project.root / "bank.py").read_text() + "raise SystemExit(9)\n")
    project.write("broken.py", "def (")
    run = project.awaitsan("explain", ".")
    assert run.stdout == "bank.py:9-11  Account.deposit  self.balance\n1 window in 3 files\n"
    assert "broken.py is not valid Python" in run.stderr
    assert "[self].balance" in project.awaitsan("explain", "--code", "bank.py").stdout
    assert [project.awaitsan("explain", name).returncode for name in ("broken.py", "absent.py")] == [2, 2]
