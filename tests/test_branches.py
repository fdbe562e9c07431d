"""What a branch does counts only if it runs, and what it leaves behind tells which one ran."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds


@is_racy_or_not
@pytest.mark.parametrize(
    "again",
    [
        "if RUNS: count = self.count",
        "count = self.count if RUNS else count",
        "for _ in range(RUNS): count = self.count",
        "try: 1 / (1 - RUNS)\nexcept ZeroDivisionError: count = self.count",
        "if RUNS:\n    if self.count != count: return",
    ],
)
def test_a_second_look_excuses_a_write_only_if_it_runs(project, again, is_racy):
    handle = f"count = self.count; GAP\n{again.replace('RUNS', str(int(not is_racy)))}\nself.count = count + 1"
    assert kinds(project, True, handle) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "lookup",
    [
        "if 'k' in self.table: found = self.table['k']",
        "if 'k' not in self.table: pass\nelse: found = self.table['k']",
        "if self.count: found = 1\nelif 'k' in self.table: found = self.table['k']",
    ],
)
def test_a_local_that_is_still_none_stands_for_the_test_that_left_it_so(project, lookup, is_racy):
    handle = f"found = None\n{lookup}\nif found is None: GAP; self.table['k'] = object()"
    assert kinds(project, is_racy, handle) == [CHECKED] * is_racy


def test_a_local_that_was_given_a_value_since_does_not(project):
    handle = "found = None; found = object()\nif 'k' in self.table: found = self\nif found: GAP; self.table['k'] = 1"
    assert kinds(project, True, handle) == []
