"""An index from before an await names another item, once somebody has moved the items."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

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
    "await work(self.rows[0]); heapq.heappop(self.rows)",
    "head = self.rows[0]; await work(head); del self.rows[0]",
    "await work(self.rows[0])\nif self.rows: self.rows.pop(0)",
    "i = self.rows.index(1); await work()\nif i < len(self.rows): self.rows[i] = 9",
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


@is_racy_or_not
@pytest.mark.parametrize("change", ["['done'] = True", "['tries'] += 1", ".update(done=True)"])
def test_a_change_to_the_item_at_an_old_index(project, change, is_racy):
    handle = f"i = self.rows.index(self.rows[1]); await work(); self.rows[i]{change}"
    more, rival = "rows = [{'tries': n} for n in range(4)]", f"self.rows.pop({0 if is_racy else 3})"
    assert against(project, rival, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "cut",
    [
        "del self.rows[:len(batch)]",
        "self.rows = self.rows[len(batch):]",
        "del self.rows[:2]",
        "self.rows[:] = self.rows[2:]",
    ],
)
def test_a_batch_is_cut_off_after_it_was_sent(project, cut, is_racy):
    rival = "self.rows.pop(0)" if is_racy else "self.rows.append(4)"
    assert against(project, rival, f"batch = self.rows[:2]; await work(batch); {cut}") == [LOST] * is_racy


@pytest.mark.parametrize("cut", ["del self.rows[:-3]", "del self.rows[2:]", "del self.rows[:len(self.rows) - 2]"])
def test_a_trim_is_no_cut_of_the_batch(project, cut):
    assert against(project, "self.rows.pop(0)", f"batch = self.rows[:2]; await work(len(batch)); {cut}") == []


@is_racy_or_not
@pytest.mark.parametrize(
    ("choice", "container"),
    [
        ("len(self.table) + 1", "self.table"),
        ("max(self.table, default=0) + 1", "self.table"),
        ("self.next_key()", "self.table"),
        ("self.seats.index(None)", "self.seats"),
    ],
)
def test_two_tasks_choose_one_place(project, choice, container, is_racy):
    more = "seats = [None] * 3\ndef next_key(self): return len(self.table)"
    assert kinds(project, is_racy, f"key = {choice}; GAP; {container}[key] = object()", more) == [CHECKED] * is_racy
    assert [finding["cure"] for finding in project.findings()] == ["same-place"] * is_racy


def test_a_place_that_was_filled_at_once_is_the_tasks_own(project):
    assert kinds(project, True, "key = len(self.table); self.table[key] = None; GAP; self.table[key] = 1") == []


def test_later_keys_do_not_hide_the_one_that_both_chose(project):
    handle = "key = len(self.table); await work(); self.table[key] = 1"
    assert against(
        project, "[self.put_key(key) for key in range(9)]", handle, "def put_key(self, key): self.table[key] = 0"
    ) == [CHECKED]


@pytest.mark.parametrize(
    ("handle", "rival"),
    [
        ("i = self.rows.index(0); self.rows[i] = 5; await work(); self.rows[i] = 0", "self.fill()"),
        ("i = self.rows.index(min(self.rows)); await work(); self.rows[i] = 9", "self.fill()"),
        ("if self.rows[0] != 1: await work()\nself.rows.pop(0)", "self.rows.pop(0)"),
    ],
)
def test_a_place_that_it_claimed_or_shares_or_waited_for(project, handle, rival):
    more = MORE + "\n    def fill(self): self.rows[0] = 7"
    assert against(project, rival, handle, more) == []
