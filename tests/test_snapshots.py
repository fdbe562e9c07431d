"""A read of a whole container holds a window on each of its keys, however many there are."""

import json

import pytest
from handlers import CHECKED, LOST, is_racy_or_not

PROGRAM = """
import asyncio

table, members, items = dict.fromkeys(range({size}), 0), set(), []

async def work(*given):
    await asyncio.sleep(0)

async def task():
    {task}

async def rival():
    {rival}

async def main():
    await asyncio.gather(task(), rival())

asyncio.run(main())
"""
BUMP = "old = dict(table); await work(); {}; table[1] = old[1] + 1"


def kinds(project, task, rival, size=2):
    project.watch(PROGRAM.format(task=task, rival=rival, size=size))
    return [finding["kind"] for finding in project.findings()]


@is_racy_or_not
@pytest.mark.parametrize(
    "task",
    [
        "for key, count in list(table.items()): await work(); table[key] = count + 1",
        "old = dict(table); await work(old)\n    for key in old: table[key] = 0",
        *(BUMP.format(own) for own in ("table[0] = 5", "table.pop(0, None)", "table.setdefault(7, 0)")),
    ],
)
def test_a_write_to_one_key_settles_no_other(project, task, is_racy):
    assert kinds(project, task, "table[1] += 10" if is_racy else "table[2] = 10") == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    ("task", "rival", "kind"),
    [
        (BUMP.format("pass").replace("old =", "table[1] = 0; old ="), "table.update(dict.fromkeys(KEYS, 9))", LOST),
        ("if 1 not in items: await work(); items.append(1)", "items.extend(list(KEYS))", CHECKED),
        (
            "new = [key for key in range(300) if key not in members]; await work(new); members.update(new)",
            "members.update([key for key in KEYS if key == 1 or key > 300])",
            CHECKED,
        ),
    ],
)
def test_a_wide_update_names_the_keys_that_are_remembered(project, task, rival, kind, is_racy):
    assert kinds(project, task, rival.replace("KEYS", f"range({1 if is_racy else 2}, 1000)")) == [kind] * is_racy


@pytest.mark.parametrize(("value", "forgotten"), [("old[1] + 1", 1), ("0", 0)])
@pytest.mark.parametrize("rival", ["for key in range(9000): table[key] += 1", "table.update(dict.fromkeys(table, 9))"])
def test_a_write_whose_key_is_not_remembered_is_counted_if_it_could_have_mattered(project, rival, value, forgotten):
    task = f"old = dict(table); await work(); print(len(old)); table[1] = {value}"
    assert kinds(project, task, rival, 9000) == []
    assert json.loads((project.root / "out.jsonl").read_text().splitlines()[-1])["forgotten"] == forgotten


@is_racy_or_not
@pytest.mark.parametrize(
    ("act", "racy", "safe"),
    [
        ("if not count and key in table: table[key] = 5", "table[1] += 10", "del table[1]"),
        ("if not count and key in table: del table[key]", "table[1] = 10", "del table[1]"),
        ("if not count: del table[key]", "table[1] = 10", "table[7] = 1"),
        ("if not count: table[key] = 5", "del table[1]", "table[7] = 1"),
        ("if not count: table[key] += 1", "table[1] += 10", "table[7] = 1"),
    ],
)
def test_a_check_in_one_round_is_about_the_item_of_that_round(project, act, racy, safe, is_racy):
    task = f"for key, count in list(table.items()):\n        await work()\n        {act}"
    assert kinds(project, task, racy if is_racy else safe) == [CHECKED] * is_racy


@pytest.mark.parametrize("key", [0, 1])
@pytest.mark.parametrize("act", ["table[key] = 5", "table[key] += 1", "del table[key]"])
@pytest.mark.parametrize(
    ("test", "expected"),
    [("count < 5", [CHECKED]), ("key < 5", []), ("key in table", []), ("count < 5 and table[key] < 5", [])],
)
def test_only_a_test_of_the_copied_value_goes_out_of_date_with_it(project, test, expected, act, key):
    task = f"for key, count in list(table.items()):\n        await work()\n        if {test}: {act}"
    assert kinds(project, task, f"table[{key}] = 2") == expected


@is_racy_or_not
@pytest.mark.parametrize(
    ("racy", "safe"),
    [
        ("table[key] = 0", "items.append(table[key]); table[key] = 0"),
        ("table.pop(key)", "items.append(table.pop(key))"),
    ],
)
def test_a_round_may_take_what_its_item_holds_by_now(project, racy, safe, is_racy):
    task = "table.update({0: 1, 1: 1})\n    for key, count in list(table.items()):\n        if count: await work(); "
    assert kinds(project, task + (racy if is_racy else safe), "table[1] += 2") == [CHECKED] * is_racy


@is_racy_or_not
def test_a_check_before_the_loop_is_about_every_item(project, is_racy):
    walk = "for key in old: await work(); table[key] = 5"
    task = f"old = dict(table)\n    if len(old) < 3 and all(old) is False:\n        {walk}"
    assert kinds(project, task, "table[7] = 1" if is_racy else "pass") == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("rival", ["items.remove(1)", "items.insert(0, 4)"])
def test_a_loop_over_a_copy_may_find_its_item_again(project, rival, is_racy):
    task = (
        "items.extend([1, 2, 3])\n    for index, item in enumerate(list(items)):\n        await work()\n"
        f"        if item == 2 and item in items: items[{'index' if is_racy else 'items.index(item)'}] = 9"
    )
    assert kinds(project, task, rival) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_round_claims_its_own_item_and_no_other(project, is_racy):
    task = (
        "for key, state in list(table.items()):\n"
        "        if not state:\n            table[key] = 1; await work(); table[key] = 2"
    )
    rival = "table[1] = 1" if is_racy else "await work(); table[1] = 3"  # before its claim, or after it
    assert kinds(project, task, rival) == [CHECKED] * is_racy
