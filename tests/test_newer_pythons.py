"""Spellings that only later releases of Python have."""

import sys

import pytest
from handlers import CHECKED, LOST, MUTATED, is_racy_or_not, kinds

BYTES = "buffer = bytearray(b'abc')"
CASES = {
    "a heap by its largest": (14, "if len(self.items) < 2:\n    GAP\n    heapq.heappush_max(self.items, 2)", CHECKED),
    "a template": (
        14,
        "if self.members:\n    self.members.pop(); await work(t'{self.items}'); self.items.clear()\n"
        "else:\n    IF_RACY self.items.append(2)",
        LOST,
    ),
    "a dict that is unpacked in a comprehension": (
        15,
        "old = {**table for table in [self.table]}; GAP\nself.table['n'] = old.get('n', 0) + 1",
        LOST,
    ),
    "a list that is unpacked lazily": (
        15,
        "if self.members:\n    self.members.pop()\n    for _ in (*self.items for _ in [1]): await work()\n"
        "else:\n    IF_RACY self.items.append(2)",
        MUTATED,
    ),
    "a frozen dict": (15, "if 'k' not in self.table:\n    GAP\n    self.table.update(frozendict(k=object()))", CHECKED),
    "bytes that are taken": (
        15,
        "if self.members:\n    self.members.pop()\n    for _ in self.buffer: await work()\n"
        "else:\n    IF_RACY self.buffer.take_bytes(1)",
        MUTATED,
    ),
}


@is_racy_or_not
@pytest.mark.parametrize("name", CASES)
def test_a_race_is_found(project, name, is_racy):
    release, handle, kind = CASES[name]
    if sys.version_info < (3, release):
        pytest.skip(f"needs 3.{release}")
    assert kinds(project, is_racy, handle.replace("IF_RACY", f"{is_racy} and"), BYTES) == [kind] * is_racy
