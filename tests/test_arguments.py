"""A call acts once its arguments are there, even if one of them awaits or reads."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

MORE = """
async def fetch(self, value):
    GAP
    return value

def promise(self):
    self.future = getattr(self, "future", None) or asyncio.Future()
"""


@is_racy_or_not
@pytest.mark.parametrize(
    ("handle", "kind"),
    [
        ("if 'k' not in self.table: self.table.update(k=await self.fetch(1))", CHECKED),
        ("if 'k' not in self.table: self.table.update({}, j=0, k=await self.fetch(1))", CHECKED),
        ("if self.link is None: self.__dict__.update(link=await self.fetch([]))", CHECKED),
        ("if len(self.members) < 2: self.members.update(*await self.fetch([[object()]]))", CHECKED),
        ("if len(self.items) < 2: heapq.heappush(self.items, await self.fetch(1))", CHECKED),
        ("self.table.update(k=self.table.get('k', 0) + await self.fetch(1))", LOST),
        ("self.promise()\nif not self.future.done(): self.future.set_result(await self.fetch(1))", "failed-use"),
    ],
)
def test_an_await_among_the_arguments(project, is_racy, handle, kind):
    assert kinds(project, is_racy, handle, MORE) == [kind] * is_racy


@pytest.mark.parametrize(("value", "found"), [("old + 1", [LOST]), ("max(old + 1, self.table.get('k', 0))", [])])
def test_a_read_in_a_keyword_comes_before_the_write(project, value, found):
    assert kinds(project, True, f"old = self.table.get('k', 0)\nGAP\nself.table.update(k={value})") == found


@is_racy_or_not
def test_a_method_that_is_awaited_later_has_what_its_object_was_given(project, is_racy):
    more = "def add(self, rows): pass\nasync def commit(self): GAP"
    handle = "self.items.append(2); session = Service(); session.add(list(self.items)); done = session.commit()\n"
    assert kinds(project, is_racy, handle + "await done; self.items.clear()", more) == [LOST] * is_racy
