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
