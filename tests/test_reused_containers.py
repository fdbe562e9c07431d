"""A clearing or a shift visits only the items that can matter. Each of these does, after earlier ones."""

import pytest

PROGRAM = """
import asyncio

async def steps(count):
    for _ in range(count):
        await asyncio.sleep(0)

async def task(items):
    {task}

async def rival(items):
    {rival}

async def main():
    items = {items}
    {history}
    await asyncio.gather(task(items), rival(items), return_exceptions=True)

asyncio.run(main())
"""
CHECKED, CLOBBERED = "check-then-act", "clobbered-write"
USE = "if 'k' in items: await steps(1); {}"
STORE = "items['k'] = 1; await steps(3); "
CASES = {
    "a key that came back": ("{}", "items['k'] = 1; items.clear(); items['k'] = 1", USE.format("items['k']"), CHECKED),
    "a key that came back unseen": (
        "{}",
        "items['k'] = 1; items.clear(); dict.update(items, k=1)",
        USE.format("items['k']"),
        CHECKED,
    ),
    "a new key": ("{}", "items['j'] = 1; items.clear(); items['k'] = 1", USE.format("items['k']"), CHECKED),
    "a member": ("set()", "items.add('k'); items.clear(); items.add('k')", USE.format("items.remove('k')"), CHECKED),
    "a key that came back unnamed": (
        "{}",
        "items['k'] = 1",
        "old = items['k']; items.clear(); items.update([('k', old)]); await steps(1); items['k'] = old + 1",
        "lost-update",
    ),
    "an index that came back": (
        "[1]",
        "items[0] = 1; items.clear(); items.append(1)",
        "await steps(1); items[0]",
        "failed-use",
    ),
    "a store": ("{}", "items['k'] = 1; items.clear()", STORE + "items['k']", CLOBBERED),
}


def kinds(project, items, history, task, rival):
    project.watch(PROGRAM.format(items=items, history=history, task=task, rival=rival))
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_a_later_clearing_takes_what_is_there_by_then(project, name, is_racy):
    *program, kind = CASES[name]
    assert kinds(project, *program, "items.clear()" if is_racy else "await steps(9); items.clear()") == [kind] * is_racy


@pytest.mark.parametrize(("own", "found"), [("pass", [CLOBBERED]), ("items.clear()", [])])
def test_a_task_gives_up_its_store_by_clearing_though_another_did_so_first(project, own, found):
    rival = "items.clear(); items['j'] = 1; items.clear(); items['j'] = 1"
    assert kinds(project, "{}", "pass", f"{STORE}{own}; items['k']", rival) == found


@pytest.mark.parametrize(("rival", "found"), [("items.insert(0, 7)", ["lost-update"]), ("items.insert(3, 7)", [])])
def test_a_later_shift_moves_an_index_that_was_first_read_after_the_last(project, rival, found):
    history = "items[0] = 1; items.insert(0, 0)"
    assert kinds(project, "[1, 2, 3]", history, "old = items[1]; await steps(1); items[1] = old + 1", rival) == found


@pytest.mark.parametrize(
    ("own", "rival", "found"),
    [
        ("items.clear()", "items.update([('k', 2)])", []),
        ("items.clear()", "items['j'] = 2", []),
        ("pass", "pass", ["failed-use"]),
    ],
)
def test_a_failure_after_the_tasks_own_clearing_is_not_laid_to_an_earlier_one(project, own, rival, found):
    task = f"await steps(1); {own}; items['j'] = 1; del items['k']"
    assert kinds(project, "{}", "items['k'] = 1", task, f"items.clear(); {rival}") == found
