"""A global is one location, whichever module rebinds it."""

import pytest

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
