"""A value that waits across an await, in a local beside its store or in an attribute of another object."""

import pytest
from handlers import LOST, is_racy_or_not, kinds

NOTE_PROGRESS = "done = 0; self.count = done; GAP; done += 1; self.count = done"


@pytest.mark.parametrize(
    ("handle", "found"),
    [
        (NOTE_PROGRESS, []),
        (f"if self.items: self.items.pop(); {NOTE_PROGRESS}\nelse: self.count += 5", [LOST]),
        ("done = self.count + 1; self.count = done; GAP; self.count = done + 1", [LOST]),
    ],
)
def test_a_task_may_store_its_own_value_again_unless_another_built_on_it(project, handle, found):
    assert kinds(project, True, handle) == found
    assert all(finding["first"]["op"] == "write" for finding in project.findings())


UNIT_OF_WORK = """
class Unit:
    async def __aenter__(self):
        self.amount = self.service.count
        return self

    async def __aexit__(self, *error):
        self.service.count = self.amount
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "change", ["unit.amount += 1", "unit.amount = unit.amount + 1", "unit.amount += await asyncio.sleep(0, 1)"]
)
def test_a_copy_stays_stale_while_the_task_builds_on_it(project, change, is_racy):
    change = change if is_racy else f"unit.amount = 7; {change}"
    handle = f"unit = self.Unit(); unit.service = self\nasync with unit: GAP; {change}"
    assert kinds(project, True, handle, UNIT_OF_WORK) == [LOST] * is_racy


@pytest.mark.parametrize(
    ("test", "found"),
    [
        ("self.count >= 0", [LOST]),
        ("self.count >= old", [LOST]),
        ("isinstance(self.count, int)", [LOST]),
        ("self.count == old", ["failed-use"]),
    ],
)
def test_an_assertion_that_the_new_value_passes_does_not_renew_the_old_one(project, test, found):
    assert kinds(project, True, f"old = self.count; GAP; assert {test}; self.count = old + 1") == found
