"""An index from before an await names another item, once somebody has moved the items."""

import pytest
from handlers import CHECKED, is_racy_or_not, kinds

MORE = """
    rows = [0, 1, 2, 3]

    def place_of(self, wanted):
        for index, row in enumerate(self.rows):
            if row == wanted:
                return index

    def is_at(self, index):
        return self.rows[index] == 1
"""
AT_AN_INDEX = [
    "i = self.rows.index(1); await work(); del self.rows[i]",
    "i = self.rows.index(1); await work(); self.rows.pop(i)",
    "i = self.rows.index(1); await work(); self.rows[i] = 9",
    "i = self.rows.index(1) + 1; await work(); self.rows.insert(i, 9)",
    "i = __import__('bisect').bisect(self.rows, 1); await work(); self.rows.insert(i, 1)",
    "i = next(i for i, row in enumerate(self.rows) if row == 1); await work(); del self.rows[i]",
    "i = self.place_of(1); await work(); del self.rows[i]",
    "i = len(self.rows) - 3; await work(); del self.rows[i]",
    "for i, row in enumerate(self.rows):\n    if row == 1: await work(); return self.rows.pop(i)",
    "for i, row in enumerate(list(self.rows)):\n    if row == 1: await work(); self.rows[i] = 9",
    "for i, row in enumerate(self.rows):\n    if row == 1: found = i; break\nawait work(); del self.rows[found]",
    "await work(self.rows[0]); self.rows.pop(0)",
    "head = self.rows[0]; await work(head); del self.rows[0]",
]


def against(project, rival, handle, more=MORE):
    return kinds(project, True, f"if not self.items: return {rival}\nself.items.pop()\n{handle}", more)


@is_racy_or_not
@pytest.mark.parametrize("handle", AT_AN_INDEX)
def test_a_write_at_an_old_index(project, handle, is_racy):
    assert against(project, "self.rows.pop(0)" if is_racy else "self.rows.append(4)", handle) == [CHECKED] * is_racy


@pytest.mark.parametrize(("rival", "expected"), [("appendleft(7)", [CHECKED]), ("append(7)", [])])
def test_the_head_of_a_deque(project, rival, expected):
    more = "rows = __import__('collections').deque([0, 1])"
    assert against(project, f"self.rows.{rival}", "await work(self.rows[0]); self.rows.popleft()", more) == expected


@pytest.mark.parametrize(
    "handle",
    [
        "i = self.rows.index(1); await work(); i = self.rows.index(1); del self.rows[i]",
        "i = self.rows.index(1); await work()\nif self.rows[i] == 1: del self.rows[i]",
        "i = len(self.rows) - 3; await work()\nif self.rows[i] == 1: del self.rows[i]",
        "i = self.rows.index(1); await work()\nif self.is_at(i): del self.rows[i]",
        "row = self.rows[self.rows.index(1)]; await work(); self.rows.remove(row)",
        "await work(self.rows[0]); print(self.rows.pop(0))",
        "await work(self.rows[0])\nif self.rows[0] == 0: self.rows.pop(0)",
        "await work(self.rows[0]); self.rows.insert(0, 5)",
        "others = [0, 1]; i = others.index(1); await work(self.rows); del self.rows[i]",
    ],
)
def test_these_rest_on_no_old_index(project, handle):
    assert against(project, "self.rows.pop(0)", handle) == []


def test_an_index_past_the_end_is_a_failed_use(project):
    handle = "i = self.rows.index(3); await work(); del self.rows[i]"
    assert against(project, "self.rows.pop(0)", handle) == ["failed-use"]


def test_the_advice_names_the_index(project):
    against(project, "self.rows.pop(0)", AT_AN_INDEX[0])
    assert project.findings()[0]["cure"] == "position"


@pytest.mark.parametrize(
    ("handle", "rival"),
    [
        ("i = self.rows.index(1); await work(); self.rows[i] = 9", "self.rows.pop(2)"),
        ("i = self.rows.index(1); await work(); del self.rows[i]", "self.rows.insert(2, 7)"),
        ("await work(self.rows[0]); self.rows.pop(0)", "self.rows.remove(2)"),
        ("await work(self.rows[0]); del self.rows[0]", "self.rows.sort()"),
    ],
)
def test_a_change_further_on_moves_nothing(project, handle, rival):
    assert against(project, rival, handle) == []


def test_a_later_change_further_on_does_not_hide_an_earlier_one(project):
    assert against(project, "[self.rows.pop(i) for i in (0, 2)]", AT_AN_INDEX[0]) == [CHECKED]
