"""What a loop has gathered counts from every round. What it has only worked on counts from the last."""

import textwrap

import pytest
from handlers import CHECKED, LOST, is_racy_or_not

PROGRAM = """
import asyncio

KEYS = range({size})

async def work(*arguments):
    await asyncio.sleep(0)

class Shop:
    def __init__(self):
        self.stock, self.seats = dict.fromkeys(KEYS, 1), {{}}

    async def fetch(self, key):
        return self.stock[key]

    async def save(self, key, count):
        await work()
        self.stock[key] = count + 1

    async def handle(self):
{handle}

    async def disturb(self):
        self.stock[0] += 1
        self.seats[0] = object()

async def main():
    shop = Shop()
    await asyncio.gather(shop.handle(), shop.disturb())

asyncio.run(main())
"""
BOOK = "for key in KEYS: self.seats[key] = object()"


def kinds(project, handle, is_racy=True, size=3, options=()):
    handle = textwrap.indent(handle.replace("GAP", "await work()" if is_racy else "pass"), " " * 8)
    project.watch(PROGRAM.format(size=size, handle=handle), *options)
    return [finding["kind"] for finding in project.findings()]


@is_racy_or_not
@pytest.mark.parametrize(
    "gather",
    [
        "old = {}\nfor key in KEYS: old[key] = self.stock[key]",
        "old = []\nfor key in KEYS:\n    count = self.stock[key]\n    old.append(count)",
        "old = []\nfor key in KEYS: old.append(await self.fetch(key))",
        "old = 0\nfor key in KEYS: old += self.stock[key]",
        "old = 0\nfor key in KEYS: old = old + self.stock[key]",
        "old = 0\nfor key in KEYS:\n    for _ in 'ab': old += self.stock[key]",
        "old = Shop(); old.total = 0\nfor key in KEYS: old.total += self.stock[key]\nold = old.total",
    ],
)
def test_a_value_of_the_first_round_goes_stale(project, gather, is_racy):
    assert kinds(project, f"{gather}\nGAP\nself.stock[0] = len(str(old))", is_racy) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "handle",
    [
        f"for key in KEYS:\n    if key in self.seats: return\nGAP\n{BOOK}",
        f"for key in KEYS:\n    if self.seats.get(key): raise ValueError\nGAP\n{BOOK}",
        f"for key in KEYS:\n    if self.seats.get(key): break\nelse:\n    GAP\n    {BOOK}",
        f"ok = True\nfor key in KEYS:\n    if key in self.seats: ok = False\nif ok:\n    GAP\n    {BOOK}",
        f"ok = True\nfor key in KEYS:\n    if self.seats.get(key): ok = False; break\nif ok:\n    GAP\n    {BOOK}",
    ],
)
def test_a_check_of_the_first_round_governs_what_follows(project, handle, is_racy):
    assert kinds(project, handle, is_racy) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    "handle",
    [
        "for key in KEYS: old = self.stock[key]\nGAP\nself.stock[0] = old",
        f"for key in KEYS:\n    if key in self.seats: continue\nGAP\n{BOOK}",
        f"for key in KEYS:\n    if key in self.seats: return\nGAP\nif 0 not in self.seats:\n    {BOOK}",
    ],
)
def test_what_a_round_has_finished_with_governs_nothing(project, handle):
    assert kinds(project, handle) == []


@pytest.mark.parametrize("loop", ["while batches:", "for _ in 'ab':"])
def test_a_loop_that_begins_again_gathers_afresh(project, loop):
    handle = f"""
batches = [[1, 2], [0, 1]]
{loop}
    old = []
    for key in batches.pop(): old.append(self.stock[key])
    GAP
    if not batches: self.stock[0] = sum(old)
"""
    assert kinds(project, handle) == []


@pytest.mark.parametrize(("size", "found", "forgotten"), [(15_000, [LOST], 0), (20_011, [], 10)])
def test_more_rounds_than_are_held_are_counted(project, size, found, forgotten):
    handle = "old = 0\nfor key in KEYS: old += self.stock[key]\nGAP\nself.stock[0] = old"
    assert kinds(project, handle, size=size) == found
    assert project.records("summary")[-1]["forgotten"] == forgotten


@pytest.mark.parametrize("options", [[], ["--predict"]])
def test_a_later_round_does_not_act_on_what_an_earlier_one_gathered(project, options):
    handle = """
total = 0
for key in KEYS:
    count = self.stock[key]
    if key == 1: GAP
    if key == 2: self.stock[0] = count
    total += count
await work(total)
"""
    assert kinds(project, handle, options=options) == []


@is_racy_or_not
def test_each_child_of_a_group_has_what_its_round_gave_it(project, is_racy):
    handle = "async with asyncio.TaskGroup() as group:\n"
    handle += f"    for key in KEYS[{int(not is_racy)}:]: group.create_task(self.save(key, self.stock[key]))"
    assert kinds(project, handle) == [LOST] * is_racy


@is_racy_or_not
def test_a_reset_follows_the_report_of_each_round(project, is_racy):
    report = (
        "await work(self.stock[key])" if is_racy else "count, self.stock[key] = self.stock[key], 0; await work(count)"
    )
    handle = f"for key in KEYS: {report}\n" + "for key in KEYS: self.stock[key] = 0" * is_racy
    assert kinds(project, handle) == [LOST] * is_racy


@is_racy_or_not
def test_a_plain_manager_may_save_many_values(project, is_racy):
    handle = """
class Restored:
    def __enter__(manager): manager.old = {key: self.stock[key] for key in KEYS}
    def __exit__(manager, *error):
        for key in KEYS: self.stock[key] = manager.old[key]
with Restored(): GAP
"""
    assert kinds(project, handle, is_racy, size=300) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "choice", ["if key not in self.seats: free.append(key)", "if key in self.seats: continue\n    free += [key]"]
)
@pytest.mark.parametrize(
    "act", ["for key in free: self.seats[key] = object()", "self.seats.update(dict.fromkeys(free, 1))"]
)
def test_a_loop_chooses_items_as_a_comprehension_does(project, choice, act, is_racy):
    handle = f"free = []\nfor key in KEYS:\n    {choice}\nGAP\n{act}"
    assert kinds(project, handle, is_racy) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    "rest",
    [
        "GAP\nfor key in free: self.seats.setdefault(key, object())",
        "GAP\nfor key in free:\n    if key not in self.seats: self.seats[key] = object()",
        f"free = KEYS\nGAP\n{BOOK.replace('KEYS', 'free')}",
        f"await work(free)\n{BOOK}",
    ],
)
def test_a_choice_governs_only_an_unchecked_act_on_what_was_chosen(project, rest):
    handle = f"free = []\nfor key in KEYS:\n    if key not in self.seats: free.append(key)\n{rest}"
    assert kinds(project, handle) == []
