"""Code that comes twice: which copy runs, and what a request costs while nothing is watched."""

import textwrap

import pytest
from handlers import is_racy_or_not

RESUMED = """
import asyncio, contextlib, awaitsan

class Counter:
    count, is_open = 0, True

    async def add(self, gate):
{body}
        GAP
        self.count = count + 1

async def main():
    counter, gate = Counter(), asyncio.Event()
    both = asyncio.gather(counter.add(gate), counter.add(gate))
    await asyncio.sleep(0)
    with awaitsan.watch() as findings:
        gate.set()
        await both
    print([str(finding.kind) for finding in findings])

with awaitsan.watch():
    pass
asyncio.run(main())
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "body",
    [
        "if self.is_open: WAIT\nREAD",
        "if self.is_open: WAIT; READ",
        "if WAIT: READ",
        "if not self.is_open: pass\nelse: WAIT; READ",
        "if not self.is_open: pass\nelif WAIT: READ",
        "if self.is_open:\n    if self.is_open: WAIT\n    READ",
        "if self.is_open:\n    if self.is_open: WAIT; READ",
        "if self.is_open:\n    for _ in range(2): READ; WAIT",
        "if self.is_open:\n    try: WAIT\n    finally: READ",
    ],
)
def test_whatever_follows_a_suspension_is_watched_if_watching_began_meanwhile(project, body, is_racy):
    body = body.replace("WAIT", "await gate.wait()").replace("READ", "count = self.count")
    program = RESUMED.format(body=textwrap.indent(body, " " * 8))
    project.write("main.py", program.replace("GAP", "await asyncio.sleep(0)" if is_racy else "pass"))
    run = project.python("main.py")
    assert run.stdout == f"{['lost-update'] * is_racy}\n", run.stderr


TRACED = """
import asyncio, contextlib, sys

class Link:
    is_open, sent = True, 0

    async def send(self, items):
{body}

def trace(frame, event, argument):
    if frame.f_code.co_qualname == "Link.send":
        print(event, frame.f_lineno)
        return trace

async def main():
    link = Link()
    sys.settrace(trace)
    for items in ([], [1], []):
        await link.send(items)
    sys.settrace(None)

asyncio.run(main())
"""

BODIES = {
    "has bare annotations": """
        sent: int
        sent = self.sent
        if not self.is_open:
            await asyncio.sleep(0)
        elif self.sent:
            self.is_open = False
            await asyncio.sleep(0)
        total: int
        self.sent = sent + 1
        if self.is_open:
            await asyncio.sleep(0)
        self.sent: int
        return self.sent
    """,
    "ends in an if": """
        if items:
            await asyncio.sleep(0)
    """,
    "ends in a loop": """
        for self.item in items:
            await asyncio.sleep(0)
            break
    """,
    "ends in a try": """
        try:
            await asyncio.sleep(items[0] / 1000)
        except IndexError:
            self.failed = True
    """,
    "ends in a with": """
        with contextlib.suppress(IndexError):
            await asyncio.sleep(items[0] / 1000)
    """,
}


@pytest.mark.parametrize("rate", ["0.0001", "0.5", "1"])
@pytest.mark.parametrize("body", BODIES)
def test_a_tracer_sees_the_same_lines_in_either_copy(project, body, rate):
    project.write("main.py", TRACED.format(body=BODIES[body]))
    plain = project.python("main.py").stdout
    assert plain and project.awaitsan("run", "--sample-rate", rate, "main.py").stdout == plain


ROUTED = """
import asyncio, os, sys, awaitsan
from starlette.responses import Response
from starlette.routing import Route, Router

async def ignore(message=None):
    pass

async def calls_of_awaitsan(routes):
    calls, router = [], Router([Route(f"/{number}", Response()) for number in range(routes)])
    scope = {"type": "http", "method": "GET", "path": f"/{routes - 1}", "headers": []}
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_filename))
    await router(scope, ignore, ignore)
    sys.setprofile(None)
    return sum(file.startswith(os.path.dirname(awaitsan.__file__)) for file in calls)

async def main():
    await calls_of_awaitsan(1)
    print(await calls_of_awaitsan(51) - await calls_of_awaitsan(1))

asyncio.run(main())
"""


def test_a_route_that_does_not_match_costs_one_call(project):
    project.write("main.py", ROUTED)
    run = project.awaitsan("run", "--sample-rate", "0.0000001", "main.py")
    assert run.stdout == "50\n", run.stderr
