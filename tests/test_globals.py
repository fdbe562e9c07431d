"""A global is one location, whichever module rebinds it."""

import pytest
from comparing import assert_same_output

STATE = """
import asyncio

{name}{annotation} = {start}

def current():
    return {name}

async def use():
    if {name} is not None:
        await asyncio.sleep(0)
        {recheck}{name}.append(1)
"""
MAIN = """
import asyncio, state

async def set_up():
    if state.current() is None:
        await asyncio.sleep(0)
        {recheck}state.{name} = []

async def count():
    before = state.current()
    await asyncio.sleep(0)
    {reread}state.{name} = before + 1

async def close():
    state.{name} = None

async def main():
    {prepare}
    await asyncio.gather({calls}, return_exceptions=True)

asyncio.run(main())
"""


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    ("name", "annotation", "start", "prepare", "calls", "kind"),
    [
        ("pool", "", "None", "pass", "set_up(), set_up()", "check-then-act"),
        ("POOL", ": list | None", "None", "pass", "set_up(), set_up()", "check-then-act"),
        ("pool", "", "None", "state.pool = []", "state.use(), close()", "check-then-act"),
        ("hits", "", "0", "pass", "count(), count()", "lost-update"),
    ],
)
def test_only_another_module_rebinds_it(project, name, annotation, start, prepare, calls, kind, is_racy):
    state_recheck, recheck = ("", "") if is_racy else (f"if {name} is not None: ", "if state.current() is None: ")
    reread = "" if is_racy else "before = state.current(); "
    project.write("state.py", STATE.format(name=name, annotation=annotation, start=start, recheck=state_recheck))
    project.watch(MAIN.format(name=name, prepare=prepare, calls=calls, recheck=recheck, reread=reread))
    assert [finding["kind"] for finding in project.findings()] == [kind] * is_racy
    assert "state" in project.records("summary")[-1]["modules"]


BOUND = """
import asyncio, contextlib

@contextlib.asynccontextmanager
async def connect():
    GAP
    yield []

async def pools():
    GAP
    yield 0, []

async def main():
    pool = None

    async def start():
        {declaration} pool
        if pool is None:
            {binding}
                print("opened")

    await asyncio.gather(start(), start())

pool = None
asyncio.run(main())
"""
BINDINGS = [
    "async with connect() as pool:",
    "async with connect() as pool, contextlib.nullcontext():",
    "async with contextlib.nullcontext(), connect() as pool:",
    "async for _, pool in pools():",
    "for _, pool in [pair async for pair in pools()]:",
]


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("declaration", ["global", "nonlocal"])
@pytest.mark.parametrize("binding", BINDINGS)
def test_a_header_may_bind_the_variable(project, binding, declaration, is_racy):
    source = BOUND.format(declaration=declaration, binding=binding)
    output = project.watch(source.replace("GAP", "await asyncio.sleep(0)" if is_racy else "pass"))
    assert output == "opened\n" * (1 + is_racy)
    assert [finding["kind"] for finding in project.findings()] == ["check-then-act"] * is_racy


def test_a_header_that_binds_a_variable_runs_the_same_lines(project):
    source = """
        import contextlib, sys

        def bind():
            global first, second
            print()
            with (
                contextlib.nullcontext(1) as first,
                contextlib.nullcontext(first) as second,
            ):
                print(first, second)
            for (
                first
            ) in "ab":
                print(first)

        def trace(frame, event, _):
            if frame.f_code.co_name == "bind":
                lines.append(frame.f_lineno)
                return trace

        lines = []
        sys.settrace(trace)
        bind()
        print([line for line, earlier in zip(lines, [0, *lines]) if line != earlier])
        """
    assert_same_output(project, source, ("default", "switchable", "between bursts"))


@pytest.mark.parametrize(("key", "found"), [("asyncio.current_task()", []), ("task", ["clobbered-write"])])
def test_to_call_a_function_through_its_module_reads_no_global(project, key, found):
    project.watch(
        f"""
        import asyncio, sys, weakref

        states = weakref.WeakKeyDictionary()

        def look(task):
            return states[{key}]

        def forget(task):
            del states[task]

        async def main():
            task = asyncio.create_task(asyncio.sleep(0))
            task.add_done_callback(forget)
            states[task] = states[asyncio.current_task()] = 1
            await asyncio.sleep(0.01)
            try:
                sys.modules[__name__].look(task)
            except Exception:
                pass

        asyncio.run(main())
        """
    )
    assert [finding["kind"] for finding in project.findings()] == found


@pytest.mark.parametrize(
    ("flush", "expected"),
    [("await send(pending); pending = []", ["lost-update"]), ("batch, pending = pending, []; await send(batch)", [])],
)
def test_a_buffer_that_is_sent_and_then_rebound(project, flush, expected):
    source = f"""
        import asyncio

        pending = [1]
        async def send(items): await asyncio.sleep(0, len(items))
        async def add(): pending.append(2)
        async def flush():
            global pending
            {flush}

        async def main(): await asyncio.gather(flush(), add())
        asyncio.run(main())
        """
    project.watch(source)
    assert [finding["kind"] for finding in project.findings()] == expected
