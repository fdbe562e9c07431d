import asyncio
from pathlib import Path
from types import MethodType

import pytest

from awaitsan.backends import joins, positions
from awaitsan.backends.tasks import suspended_frames

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


def test_each_position_is_decoded_as_the_interpreter_lists_it():
    assert positions._IS_KNOWN_FORMAT
    for function in vars(asyncio.BaseEventLoop).values():
        if code := getattr(function, "__code__", None):
            table = positions.Positions(code)
            offsets = range(0, len(code.co_code), 2)
            assert [table.at(code, offset, table.line_at(offset)) for offset in offsets] == list(code.co_positions())
            assert all(table.line_at(offset) == positions.line_at(code, offset) for offset in (-1, *offsets))


def test_only_a_suspended_task_is_looked_into():
    async def names_in(task):
        return [frame.f_code.co_name for frame in suspended_frames(task.get_coro())]

    async def main():
        parent = asyncio.current_task()
        return await names_in(parent), await asyncio.create_task(names_in(parent))

    while_running, while_suspended = asyncio.run(main())
    assert (while_running, while_suspended) == ([], ["main"])


@pytest.mark.parametrize("mode", [[], ["--predict"], ["--strict"]], ids=["default", "predict", "strict"])
def test_a_busy_service_with_eager_tasks_runs_to_its_end(project, mode):
    run = project.awaitsan("run", "--exit-zero", "--include", "aiohttp", *mode, BENCHMARKS / "child.py", "service", 0.2)
    assert run.returncode == 0, run.stderr[-2000:]
    assert "p99" in run.stdout


@pytest.mark.parametrize("kind", [asyncio.Task, asyncio.tasks._PyTask])
def test_the_waiters_for_a_task_are_found_without_running_its_callbacks_code(kind):
    asked = []

    class Loud(type):
        def __getattribute__(cls, name):
            asked.append(name)
            return super().__getattribute__(name)

    class Callback(metaclass=Loud):
        def __getattr__(self, name):
            asked.append(name)

        def __call__(self, *_):
            pass

    async def wait_for(task):
        await task

    async def main():
        child = kind(asyncio.sleep(0.01))
        child.add_done_callback(Callback())
        child.add_done_callback(MethodType(Callback(), child))
        parent = kind(wait_for(child))
        await asyncio.sleep(0)
        found = list(joins.waiters_for(child)) == [parent], list(asked)
        await parent
        return found

    assert asyncio.run(main()) == (True, [])


DESCENT = """
import asyncio, types

state = types.SimpleNamespace()

def keep(user): state.user = user
def left(path, user): return go(path[1:], user)
def right(path, user): return go(path[1:], user)

def go(path, user):
    return keep(user) if not path else (left if path[0] == "l" else right)(path, user)

async def serve(paths, user):
    for path in paths:
        go(path, user)
    await asyncio.sleep(0)
    return str(state.user)

async def main():
    await asyncio.gather(serve({paths}, 1), serve(["lrlr"], 2))

asyncio.run(main())
"""


@pytest.mark.parametrize("earlier", ["lrrl", "lrl", "rrrl", "lrrlrr", "lrrr"])
def test_a_deep_stack_is_its_own_though_it_shares_frames_with_the_one_before(project, earlier):
    project.watch(DESCENT.format(paths=[earlier, "lrrl"]))
    (finding,) = project.findings()
    for access, path in (("first", "lrrl"), ("other", "lrlr")):
        functions = [frame["function"] for frame in reversed(finding[access]["stack"])]
        assert "".join(name[0] for name in functions) == "sg" + "g".join(path) + "g"
