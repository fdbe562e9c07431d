"""Generated code can have plain functions of thousands of statements."""

import pytest

from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched

PROGRAM = """
import asyncio, threading, types

shared, together = types.SimpleNamespace(count=0, step=1), threading.Barrier(2)

def fill(nodes):
{statements}
    count = shared.count
    together.wait()
    {write}

async def main():
    await asyncio.gather(*(asyncio.to_thread(fill, []) for _ in range(2)))

asyncio.run(main())
"""


def program(length, write="pass"):
    return PROGRAM.format(statements="    nodes.append(complex(shared.step))\n" * length, write=write)


def test_a_plan_grows_in_proportion():
    plans = [compile_watched(program(length).encode(), "long.py", Variant()) for length in (1000, 4000)]
    small, large = (sum(map(len, plan.functions)) for plan in plans)
    assert large < 5 * small


@pytest.mark.parametrize(
    ("write", "expected"), [("shared.count = count + 1", ["lost-update"]), ("shared.count = 1", [])]
)
def test_a_race_at_the_end_of_one_is_found(project, write, expected):
    project.watch(program(1000, write))
    assert [finding["kind"] for finding in project.findings()] == expected
