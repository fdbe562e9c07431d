"""What a task appends, cuts off or clears can rest on how a list ended before the await."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

MORE = """
def next_number(self):
    return len(self.items) + 1

def add(self, item):
    self.items.append(item)

async def reply(self, question):
    await work()
    return question
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "handle",
    [
        "if self.items[-1] < 5:\n    GAP\n    self.items.append(5)",
        "line = 'a'\nif self.items[-1] != line:\n    GAP\n    self.items.append(line)",
        "balance = self.items[-1]\nGAP\nself.items.append(balance + 5)",
        "number = len(self.items) + 1\nGAP\nself.items.append({'id': number})",
        "number = max((item for item in self.items), default=0) + 1\nGAP\nself.items.append(number)",
        "number = self.next_number()\nGAP\nself.items.append(number)",
        "if len(self.items) < 2:\n    GAP\n    if self.items[-1]: self.items.append(5)",
    ],
)
def test_two_tasks_each_append_the_next_item(project, is_racy, handle):
    assert kinds(project, is_racy, handle, MORE) == [CHECKED] * is_racy


@pytest.mark.parametrize("options", [(), ("--predict",)])
@pytest.mark.parametrize(
    "handle",
    [
        "if self.items[-1] < 5:\n    GAP\n    if self.items[-1] < 5: self.items.append(5)",
        "line = random.random()\nif self.items[-1] != line:\n    GAP\n    self.items.append(line)",
        "balance = self.items[-1]\nGAP\nself.items.append(max(balance, self.items[-1]) + 5)",
        "self.items.append(await self.reply(self.items[-1]))",
        "self.items.append(await self.reply(len(self.items) + 1))",
        "if self.items[-1] != 'end':\n    GAP\n    self.items.append(object())",
        "self.add(2)\nmine = self.items[-1] + 1\nGAP\nself.add(mine)",
        "earlier = self.items[-1]\nGAP\nself.items.append({'follows': earlier})",
        "number = max((item for item in self.items if item > 5), default=0) + 1\nGAP\nself.items.append(number)",
        "self.count += 1\nnumber = len(self.items) + self.count + 1\nGAP\nself.items.append(number)",
        "number = len(self.items) + 1\nGAP\nwhile number in self.items: number += 1\nself.items.append(number)",
        "before = len(self.items)\nGAP\nself.items.append(before)",
        "number = len(self.others) + 1\nGAP\nself.items.append(number)",
        "number = len(self.items) + 1\nawait work(number)\nself.items.append(5)",
    ],
)
def test_an_append_need_not_rest_on_the_end(project, handle, options):
    assert kinds(project, True, handle, MORE, options) == []


@is_racy_or_not
@pytest.mark.parametrize(
    "sending", ["await self.send(list(self.items))", "for item in self.items[:]: await self.send(item)"]
)
@pytest.mark.parametrize("check", ["not self.items", "len(self.items) == 0"])
def test_two_tasks_flush_the_same_items(project, is_racy, check, sending):
    handle = f"if {check}: return\n{sending}\nself.items.clear()"
    assert kinds(project, is_racy, handle, "async def send(self, items): GAP") == [CHECKED] * is_racy


@pytest.mark.parametrize(
    "handle",
    [
        "if self.items:\n    await work()\n    self.items.clear()",
        "if self.items:\n    await asyncio.gather(*map(work, self.items))\n    self.items.clear()",
        "self.link = self.link or asyncio.Lock()\nif self.items:\n"
        "    async with self.link: await work(list(self.items)); self.items.clear()",
        "if self.items:\n    batch = self.items[:]\n    self.items.clear()\n    await work(batch)",
    ],
)
def test_two_tasks_may_clear_what_neither_sent_twice(project, handle):
    assert kinds(project, True, handle) == []


@pytest.mark.parametrize(
    ("rest", "found"),
    [
        ("self.items[2:]", []),
        ("[0] + self.items[len(head):]", []),
        ("[0, *self.items[2:]]", []),
        ("self.items[-1:]", [CHECKED]),
        ("self.items[3:]", [CHECKED]),
        ("self.items[len(self.items) - 1:]", [CHECKED]),
        ("head[1:]", [LOST]),
    ],
)
def test_appends_leave_a_list_long_enough_to_cut_its_head_off(project, rest, found):
    handle = "self.items.append(2)\nif self.others: return\nself.others.append(1)\nif len(self.items) < 2: return\n"
    assert kinds(project, True, f"{handle}head = self.items[:2]\nGAP\nself.items = {rest}") == found
