"""One task checks an amount against a bound, and the other moves it towards that bound or away from it."""

import pytest
from handlers import CHECKED, kinds

MORE = """
count, limit = 10, 20

def balance(self): return self.count
def room(self): return self.limit - self.count
async def load(self): return self.count

@property
def level(self): return self.count
"""


def found(project, check, change):
    steps = "".join(f"\n    {line}" for line in check.split("\n"))
    return kinds(
        project, True, f"if self.members.isdisjoint([1]): {change}\nelse:\n    self.members = set(){steps}", MORE
    )


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    ("check", "safe_way"),
    [
        ("if self.count >= 5: GAP; self.count -= 5", "+"),
        ("if 5 < self.count: GAP; self.count = self.count - 5", "+"),
        ("if self.count < 5: return\nGAP; self.count -= 5", "+"),
        ("if self.count < 5: await work(); return\nGAP; self.count -= 5", "+"),
        ("if self.count < 5: pass\nelse: GAP; self.count -= 5", "+"),
        ("if not self.count > 5 or self.link: return\nGAP; self.count -= 5", "+"),
        ("if self.count - 5 < 0: return\nGAP; self.count -= 5", "+"),
        ("if self.balance() >= 5: GAP; self.count -= 5", "+"),
        ("if await self.load() >= 5: GAP; self.count -= 5", "+"),
        ("while self.count >= 5: GAP; self.count -= 5", "+"),
        ("if self.level >= 5: GAP; self.count -= 5", "+"),
        ("if self.count + 5 <= self.limit: GAP; self.count += 5", "-"),
        ("if self.limit - self.count < 5: return\nGAP; self.count += 5", "-"),
    ],
)
def test_a_number_may_move_away_from_its_bound(project, check, safe_way, is_racy):
    sign = {"+": "-", "-": "+"}[safe_way] if is_racy else safe_way
    assert found(project, check, f"self.count {sign}= 8") == [CHECKED] * is_racy


@pytest.mark.parametrize(
    "check",
    [
        "if self.count >= 5: GAP; self.count = 0",
        "if self.room() >= 5: GAP; self.count += 5",
        "if self.count * -1 > -15: GAP; self.count += 5",
        "if self.count > 5 and self.count < 15: GAP; self.count += 5",
        "now = self.count\nif now < 5: return\nif now == 10: GAP; self.count += 5",
        "if self.count < 5: return\nif self.count == 10: GAP; self.count += 5",
        "left = self.count\nleft = 15 - left\nif left > 0: GAP; self.count += 5",
        "now = self.count\nif now < 5: return\nif now < 15: GAP; self.count += 5",
        "if self.count > 15:\n    if self.link: return\nif self.count < 15: GAP; self.count += 5",
    ],
)
def test_a_rise_may_still_matter(project, check):
    assert found(project, check, "self.count += 8") == [CHECKED]


@pytest.mark.parametrize(("test", "expected"), [("< 1", []), ("> 1", [CHECKED])])
def test_a_list_may_grow_past_its_least_length(project, test, expected):
    check = f"if len(self.items) {test}: return\nGAP; self.items[:1] = ['summary']"
    assert found(project, check, "self.items.append(2)") == expected
