"""A container's own method that runs as a callback counts as the same call in a lambda would."""

import pytest

PROGRAM = """
import asyncio, contextlib
from collections import OrderedDict, deque
from functools import partial

class Shared:
    def __init__(self):
        self.items = {items}

shared = Shared()

async def work(turns):
    for _ in range(turns):
        await asyncio.sleep(0)

def spawn(turns):
    task = asyncio.create_task(work(turns))
    task.add_done_callback({done})
    shared.items.{add}(task)

async def user():
{user}

async def main():
    loop = asyncio.get_running_loop()
    {setup}
    await asyncio.gather(user(), return_exceptions=True)
    await work(20)

asyncio.run(main())
"""
BOUND_OR_LAMBDA = pytest.mark.parametrize("form", ["shared.items.{}", "lambda task: shared.items.{}(task)"])
CHECKED = """
    if "k" in shared.items:
        await work(5)
        {}
"""


def run(project, user, items, setup, *options, done="print", add="add"):
    return project.watch(PROGRAM.format(items=items, user=user, setup=setup, done=done, add=add), *options)


def kinds_with_tasks(project, user, form, items="set()", add="add", remove="discard", options=()):
    run(project, user, items, "spawn(3); spawn(6); spawn(9)", *options, done=form.format(remove), add=add)
    return [finding["kind"] for finding in project.findings()]


@BOUND_OR_LAMBDA
@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize(
    "container", [("set()", "add", "discard"), ("[]", "append", "remove"), ("deque()", "append", "remove")]
)
def test_a_loop_over_tasks_that_remove_themselves(project, form, container, is_live):
    user = f"    for task in {'shared.items' if is_live else 'list(shared.items)'}:\n        await task"
    assert kinds_with_tasks(project, user, form, *container) == ["mutated-during-iteration"] * is_live


@pytest.mark.parametrize("mode", ["--predict", "--strict"])
@pytest.mark.parametrize("is_live", [True, False])
def test_the_ordering_modes_see_it_too(project, mode, is_live):
    user = f"    for task in {'shared.items' if is_live else 'list(shared.items)'}:\n        await task"
    kinds = kinds_with_tasks(project, user, "shared.items.{}", options=[mode])
    assert kinds == ["mutated-during-iteration"] * is_live


@BOUND_OR_LAMBDA
@pytest.mark.parametrize(
    "user",
    [
        "while shared.items: await asyncio.wait(shared.items)",
        "while shared.items: await next(iter(shared.items)); await work(1)",
        "await asyncio.gather(*shared.items); shared.items.clear()",
        "if shared.items: await asyncio.gather(*shared.items); shared.items.clear()",
        "if shared.items: await asyncio.gather(*shared.items); shared.items = set()",
        "if shared.items: await work(5); shared.items = {task for task in shared.items if not task.done()}",
        "tasks = list(shared.items); await asyncio.gather(*tasks); shared.items.difference_update(tasks)",
        "tasks = set(shared.items); await asyncio.wait(tasks); shared.items -= tasks",
        "for task in list(shared.items): await task; shared.items.discard(task)",
        "if len(shared.items) > 2: await asyncio.wait(shared.items, return_when='FIRST_COMPLETED'); spawn(1)",
        "while len(shared.items) > 2: await work(1)\n    spawn(1)",
        "done, _ = await asyncio.wait(shared.items, return_when='FIRST_COMPLETED'); shared.items -= done",
        "if not shared.items: return\n    await asyncio.wait(shared.items)\n    spawn(1)",
    ],
)
def test_the_usual_ways_to_wait_for_such_tasks_are_quiet(project, form, user):
    assert kinds_with_tasks(project, f"    {user}", form) == []


@pytest.mark.parametrize(("new", "kinds"), [("shared.items[1:]", ["check-then-act"]), ("[]", [])])
def test_after_a_removal_a_checked_list_may_be_reset_but_not_cut(project, new, kinds):
    user = f"    if shared.items:\n        await work(5)\n        shared.items = {new}"
    run(project, user, "[1, 2]", "loop.call_soon(loop.call_soon, lambda: shared.items.pop(0))")
    assert [finding["kind"] for finding in project.findings()] == kinds


@pytest.mark.parametrize("key", ["k", "j"])
@pytest.mark.parametrize("items", ["dict(j=1, k=1)", "OrderedDict(j=1, k=1)"])
@pytest.mark.parametrize("use", ["shared.items['k']", "del shared.items['k']"])
@pytest.mark.parametrize("callback", ["shared.items.pop, '{}', None", "partial(shared.items.pop, '{}')"])
def test_an_expiry_counts_for_the_key_that_it_took(project, items, use, callback, key):
    run(project, CHECKED.format(use), items, f"loop.call_soon(loop.call_soon, {callback.format(key)})")
    assert [finding["kind"] for finding in project.findings()] == ["check-then-act"] * (key == "k")


@pytest.mark.parametrize("key", ["k", "j"])
@pytest.mark.parametrize("write", ["shared.items['new'] = 1", "del shared.items['i']", "shared.items['i'] = 2"])
def test_a_watched_write_in_between_neither_hides_it_nor_passes_for_it(project, write, key):
    user = CHECKED.replace("await work", f"{write}; await work").format("shared.items['k']")
    run(project, user, "dict(i=1, j=1, k=1)", f"loop.call_soon(loop.call_soon, shared.items.pop, '{key}')")
    assert [finding["kind"] for finding in project.findings()] == ["check-then-act"] * (key == "k")


@pytest.mark.parametrize("is_late", [True, False])
def test_an_append_that_is_lost(project, is_late):
    user = "    batch = list(shared.items)\n    await work(5)\n    shared.items[:] = batch[1:]"
    run(project, user, "[1, 2]", f"loop.call_soon({'loop.call_soon, ' * is_late}shared.items.append, 3)")
    assert [finding["kind"] for finding in project.findings()] == ["lost-update"] * is_late


@pytest.mark.parametrize(
    "change",
    ["shared.items.pop()", "del shared.items[-1]", "shared.items.append(1)", "list.pop(shared.items); shared.items[0]"],
)
def test_the_tasks_own_change_is_not_blamed_on_a_callback_that_has_yet_to_run(project, change):
    user = f"    for _ in zip(shared.items, 'ab'):\n        {change}\n        await work(1)"
    setup = "loop.call_later(99, shared.items.clear); loop.call_later(99, shared.items.append, 1)"
    run(project, user, "[1] * 9", setup)
    assert project.findings() == []


def test_the_report_shows_the_registration_and_the_await(project):
    kinds_with_tasks(project, "    for task in shared.items:\n        print()\n        await task", "shared.items.{}")
    (finding,) = project.findings()
    assert finding["other"]["source"] == "task.add_done_callback(shared.items.discard)"
    assert finding["other"]["task"]["id"] != finding["then"]["task"]["id"]
    assert finding["suspended"]["source"] == "await task"


def test_the_callback_is_still_the_method_itself(project):
    user = "    print(next(iter(shared.items)).remove_done_callback(shared.items.discard))"
    assert run(project, user, "set()", "spawn(5)", done="shared.items.discard") == "1\n"
