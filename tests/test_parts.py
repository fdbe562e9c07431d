"""One part of a tuple, a dict or a record owes nothing to another."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

MORE = """
import dataclasses

@dataclasses.dataclass
class Change:
    old: int
    new: float
    following = property(lambda change: change.old + 1)

    def advance(self):
        self.new = self.old + 1

global Total

class Total:
    def __init__(self, old, new):
        self.new = old + new

def fill(self, event):
    event["new"] = event["old"] + 1

def judge(self):
    count, errors = self.count, []
    if count > 0:
        errors.append("full")
    return errors, count

def pair(self):
    return self.count + 1, random.random()

async def later_pair(self):
    old = self.count
    await work()
    return old + 1, random.random()

async def relayed_pair(self):
    first, second = self.pair()
    return first, second

def perhaps_a_pair(self):
    if self.link is not None:
        return 0, 0
    return self.count + 1, random.random()
"""


@is_racy_or_not
@pytest.mark.parametrize(
    ("before", "stale", "other"),
    [
        ("old, new = self.pair()", "old", "new"),
        ("[old, new] = await self.later_pair()", "old", "new"),
        ("old, new = await self.relayed_pair()", "old", "new"),
        ("old, new = self.perhaps_a_pair()", "old", "new"),
        ("change = self.Change(old=self.count + 1, new=random.random())", "change.old", "change.new"),
        ("pair = self.count + 1, random.random()", "pair[0]", "pair[1]"),
        ("pair = self.count + 1, random.random(); old, new = pair", "old", "new"),
        ("event = {'old': self.count + 1, 'new': random.random()}", "event['old']", "event['new']"),
        ("event = {'old': self.count + 1, 'new': random.random()}", "event.get('old')", "event.get('new')"),
    ],
)
def test_only_the_part_that_holds_the_read_is_stale(project, is_racy, before, stale, other):
    handle = f"{before}\nawait work()\nprint({stale})\nself.count = {stale if is_racy else other}"
    assert kinds(project, True, handle, MORE) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("*_, new = self.pair()[::-1]", "new"),
        ("_, new = reversed(self.pair())", "new"),
        ("_, new = list(map(lambda _: self.pair(), 'ab'))", "new[0]"),
        ("pair = 0, self.count + 1", "pair[-1]"),
        ("event = {'old': self.count, 'new': None}; self.fill(event)", "event['new']"),
        ("total = Total(old=self.count, new=random.random())", "total.new"),
        ("change = self.Change(old=self.count, new=0); change.advance()", "change.new"),
        ("change = self.Change(old=self.count, new=0); change.new = change.old + 1", "change.new"),
        ("change = self.Change(old=self.count, new=0)", "change.following"),
        ("pair = *[0], self.count + 1", "pair[1]"),
        ("event = {'old': self.count, 'new': 0}; event['new'] = event['old'] + 1", "event['new']"),
        ("event = {'old': self.count, 'new': 0}; event |= {'new': event['old'] + 1}", "event['new']"),
        ("event = {'old': self.count, 'new': 0}; event.update(new=event['old'] + 1)", "event['new']"),
        ("event = {'old': self.count, 'new': 0}; event = dict(event, new=event['old'] + 1)", "event['new']"),
        ("event = {'old': self.count + 1, 'new': 0}; key = 'old'", "event[key]"),
    ],
)
def test_a_part_that_may_hold_the_read_is_stale(project, is_racy, before, value):
    assert kinds(project, is_racy, f"{before}\nGAP\nself.count = {value}", MORE) == [LOST] * is_racy


@pytest.mark.parametrize(("value", "found"), [("second[0]", [LOST]), ("1", [])])
def test_the_parts_of_a_gathered_result_are_not_those_of_one_child(project, value, found):
    handle = f"_, second = await asyncio.gather(work(), self.later_pair())\nself.count = {value}"
    assert kinds(project, True, handle, MORE) == found


@is_racy_or_not
def test_a_test_that_chooses_the_result_is_in_each_part(project, is_racy):
    more = "def look(self):\n    if self.link is None:\n        return 'none', False\n    return 'one', True"
    handle = "_, is_there = self.look()\nif not is_there:\n    GAP\n    self.link = []"
    assert kinds(project, is_racy, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "check",
    [
        "errors, _ = self.judge()\nif errors: return",
        "old, one = self.count, 1\nif old: verdict = {'is_full': one, 'old': old}\n"
        "else: verdict = {'is_full': one - 1, 'old': old}\nif verdict['is_full']: return",
        "one = 1\nquote = {'old': self.count, 'new': one}\nquote['new'] += quote['old']\nif quote['new'] > 1: return",
    ],
)
def test_one_part_may_be_a_check_of_another(project, is_racy, check):
    assert kinds(project, is_racy, f"{check}\nGAP\nself.count += 1", MORE) == [CHECKED] * is_racy
