"""An augmented assignment to a local changes the shared container that the local names."""

import pytest

PROGRAM = """
import asyncio
from collections import Counter, deque

class Shared:
    def __init__(self):
        self.items = {items}

shared = Shared()

async def reader():
    for item in shared.items:
        await asyncio.sleep(0)

async def more():
    return [3]

async def writer(given=shared.items):
    {writer}

async def main():
    await asyncio.gather(reader(), writer(), return_exceptions=True)

asyncio.run(main())
"""


def kinds_of(project, items, writer):
    project.watch(PROGRAM.format(items=items, writer=writer))
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize("is_copied", [True, False])
@pytest.mark.parametrize(
    ("items", "change"),
    [
        ("[1, 2]", "+= [3]"),
        ("[1, 2]", "+= 'ab'"),
        ("[1, 2]", "+= await more()"),
        ("deque([1, 2])", "+= [3]"),
        ("bytearray(2)", "+= b'ab'"),
        ("{1, 2}", "|= {3}"),
        ("{1, 2}", "-= {2}"),
        ("{1, 2}", "&= {1}"),
        ("{1, 2}", "^= {3}"),
        ("{1: 1, 2: 2}", "|= {3: 3}"),
        ("Counter('ab')", "+= Counter('c')"),
    ],
)
def test_each_operator_that_works_in_place(project, items, change, is_copied):
    writer = f"local = shared.items{'.copy()' * is_copied}; local {change}"
    assert kinds_of(project, items, writer) == ["mutated-during-iteration"] * (not is_copied)


@pytest.mark.parametrize("is_copied", [True, False])
@pytest.mark.parametrize(
    "writer",
    [
        "local = None; local = {}; local += [3]",
        "local = []; local = {}; local += [3]",
        "for local in [{}]: local += [3]",
        "given = {} if {} else None; given += [3]",
        "local = []\n    match {}:\n        case local: local.append(3)",
        "local = None\n    match {}:\n        case local: local += [3]",
    ],
)
def test_each_way_in_which_a_local_gets_the_container(project, writer, is_copied):
    writer = writer.replace("{}", "given[:]" if is_copied else "given")
    assert kinds_of(project, "[1, 2]", writer) == ["mutated-during-iteration"] * (not is_copied)


@pytest.mark.parametrize("items", ["(1, 2)", "'ab'", "frozenset([1, 2])"])
def test_a_value_that_cannot_change_is_only_rebound(project, items):
    assert kinds_of(project, items, f"given {'|=' if 'set' in items else '+='} given") == []


def test_the_statement_still_does_the_same(project):
    program = """
        def extend(items):
            items += (items := [2])
            return items

        def unbound():
            try:
                never += print("evaluated")
            except UnboundLocalError as error:
                return error

        first = [1]
        print(extend(first), first, unbound())
        """
    assert project.watch(program) == project.python("app.py").stdout
