"""A verdict does not depend on how the state is reached, nor on how the wait is spelt.

Each shape is tried in each surrounding. In the safe twin, the rival comes after the task has ended.
"""

import re
import textwrap

import pytest
from handlers import is_racy_or_not, kinds

LOST, CHECKED, CLOBBERED = "lost-update", "check-then-act", "clobbered-write"

# What STATE starts as, the task's lines, the rival's line or None for the same task, and the kind or None.
SHAPES = {
    "a key": ("{'k': 0}", ["old = STATE['k']", "WAIT", "STATE['k'] = old + 1"], "STATE['k'] += 1", LOST),
    "an attribute": ("Box(0)", ["old = STATE.it", "WAIT", "STATE.it = old + 1"], "STATE.it += 1", LOST),
    "a reset": ("[1]", ["batch = list(STATE)", "WAIT, batch", "STATE.clear()"], "STATE.append(2)", LOST),
    "a fill": ("{}", ["if 'k' not in STATE:", "    WAIT", "    STATE['k'] = Box(1)"], "STATE['k'] = Box(2)", CHECKED),
    "a limit": ("[]", ["if len(STATE) < 1:", "    WAIT", "    STATE.append(1)"], "STATE.append(2)", CHECKED),
    "a loop": ("[1, 2, 3]", ["for item in STATE:", "    WAIT"], "STATE.pop(0)", "mutated-during-iteration"),
    "a stored key": ("{}", ["STATE['k'] = Box(1)", "WAIT", "str(STATE['k'])"], None, CLOBBERED),
    "a cleared key": ("{}", ["STATE['k'] = 1", "WAIT", "del STATE['k']"], "STATE.clear()", CLOBBERED),
    "a failure": ("Box(Box(1))", ["WAIT", "STATE.it.it"], "STATE.it = None", "failed-use"),
    "a plain overwrite": ("{}", ["WAIT", "STATE['k'] = 1"], "STATE['k'] = 2", None),
    "a plain reset": ("[1]", ["WAIT", "STATE.clear()"], "STATE.append(2)", None),
    "a swap": ("[1]", ["batch = list(STATE)", "STATE.clear()", "WAIT, batch"], "STATE.append(2)", None),
    "another key": ("{}", ["if 'k' not in STATE:", "    WAIT", "    STATE['k'] = 1"], "STATE['j'] = 2", None),
}
INNER = "async def inner(state):\n    SHAPE(state)\n"
WAYS_IN = [
    "state = box.it\nSHAPE(state)",
    "SHAPE(box.get())",
    "if box.it is not None:\n    SHAPE(box.it)",
    "if box.it is None: box.it = {}\nSHAPE(box.it)",
    "if (state := box.it) is not None:\n    SHAPE(state)",
    "for _ in range(1):\n    SHAPE(box.it)",
    "try: raise OSError\nexcept OSError:\n    SHAPE(box.it)",
    "with contextlib.nullcontext(box.it) as state:\n    SHAPE(state)",
    "async with slow_to_enter(0):\n    SHAPE(box.it)",
    "async for _ in slow_items(0):\n    SHAPE(box.it)",
    "state = box.it\nasync def inner():\n    SHAPE(state)\nawait inner()",
    INNER + "await inner(box.it)",
    INNER + "await inner(state=box.it)",
    INNER + "await asyncio.gather(inner(box.it))",
    INNER + "await asyncio.shield(inner(box.it))",
    INNER + "await asyncio.wait([work := asyncio.create_task(inner(box.it))])\nwork.exception()",
    INNER + "work = inner(box.it)\nawait work",
    INNER + "async with asyncio.TaskGroup() as group: group.create_task(inner(box.it))",
    INNER + "async def relay(state): await inner(state)\nawait relay(box.it)",
]
WAITS = [
    "async with slow_to_enter(ROUNDS): pass",
    "async for _ in slow_items(ROUNDS): pass",
    "[_ async for _ in slow_items(ROUNDS)]",
    "[await steps(ROUNDS) for _ in range(1)]",
    "work = steps(ROUNDS)\nawait work",
    "work = asyncio.create_task(steps(ROUNDS))\nawait work",
    "async with asyncio.TaskGroup() as group: group.create_task(steps(ROUNDS))",
    "for work in asyncio.as_completed([steps(ROUNDS)]): await work",
    "async def work(): await steps(ROUNDS)\nawait work()",
    "try: await steps(ROUNDS)\nexcept OSError: return",
    "while await steps(ROUNDS): pass",
    "match await steps(ROUNDS):\n    case 1: return",
]
PRELUDE = """
import asyncio, contextlib

class Box:
    def __init__(self, it): self.it = it
    def get(self): return self.it

async def steps(count, *reported):
    for _ in range(count): await asyncio.sleep(0)

async def slow_items(*arguments):
    yield await steps(*arguments)

slow_to_enter = contextlib.asynccontextmanager(slow_items)

async def pair(task, rival, box, delay):
    async def late():
        await steps(delay)
        await rival(box)
    await asyncio.gather(task(box), late(), return_exceptions=True)
"""


def expand(text, pattern, replacement):
    """Replaces each line that matches, and keeps its indentation."""
    return re.sub(f"(?m)^( *){pattern}$", lambda found: textwrap.indent(replacement(found[2]), found[1]), text)


def function(name, lines, way_in="SHAPE(box.it)", wait="await steps(ROUNDS)"):
    shape = expand("\n".join(lines), "WAIT(.*)", lambda reported: wait.replace("ROUNDS", f"9{reported}"))
    body = expand(way_in, r"SHAPE\((.*)\)", lambda state: shape.replace("STATE", state))
    return f"async def {name}(box):\n{textwrap.indent(body, '    ')}\n"


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("surrounding", [*({"way_in": way} for way in WAYS_IN), *({"wait": wait} for wait in WAITS)])
def test_each_shape_keeps_its_verdict(project, surrounding, is_racy):
    program = PRELUDE
    for number, (start, lines, other, _) in enumerate(SHAPES.values()):
        program += function(f"task{number}", lines, **surrounding) + function(f"rival{number}", [other or "pass"])
        rival = f"rival{number}" if other else f"task{number}"
        program += f"asyncio.run(pair(task{number}, {rival}, Box({start}), {4 if is_racy else 60}))\n"
    project.watch(program)
    names = {f"task{number}": name for number, name in enumerate(SHAPES)}
    found = [(names[item["then"]["function"].partition(".")[0]], item["kind"]) for item in project.findings()]
    assert found == [(name, kind) for name, (*_, kind) in SHAPES.items() if kind and is_racy]


@is_racy_or_not
def test_a_mapping_of_a_library_needs_no_method_for_its_keys(project, is_racy):
    project.write(
        "library.py",
        """
        class State:
            def __init__(self): self._state = {"count": 0}
            def __getitem__(self, key): return self._state[key]
            def __setitem__(self, key, value): self._state[key] = value
        """,
    )
    more = "import library\nstate = library.State()"
    handle = "count = self.state['count']; GAP; self.state['count'] = count + 1"
    assert kinds(project, is_racy, handle, more, ["--exclude", "library"]) == ["lost-update"] * is_racy
