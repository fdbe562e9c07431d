"""Two tasks pass one check, and the work of the second fails."""

import pytest
from handlers import CHECKED, kinds

SERVER = """
lock = asyncio.Lock()

async def renew(self, error=PermissionError):
    await work()
    if not self.items:
        raise error()
    return self.items.pop()

async def refresh(self):
    self.link = await self.renew()

def is_due(self):
    return self.link is None
"""
HANDLES = {
    "in one function": ("if self.link is None: self.link = await self.renew()", True),
    "through helpers": ("if self.is_due(): await self.refresh()", True),
    "after an early return": ("if 0 in self.table: return\nself.table[0] = await self.renew()", True),
    "under a lock": ("async with self.lock:\n    if self.is_due(): await self.refresh()", False),
    "checked again": (
        "if self.is_due():\n    link = await self.renew()\n    if self.is_due(): self.link = link",
        False,
    ),
    "a version is checked": (
        "if self.link is None:\n    count = self.count; link = await self.renew()\n"
        "    if count == self.count: self.link = link; self.count += 1",
        False,
    ),
    "handled": ("if self.is_due():\n    with contextlib.suppress(PermissionError): await self.refresh()", False),
    "a timeout": ("if self.is_due(): self.link = await self.renew(TimeoutError)", False),
    "not under the check": ("if self.is_due(): print()\nself.link = await self.renew()", False),
    "claimed": ("if self.is_due(): self.link = 0; await self.refresh()\nelse: await self.renew()", False),
}


@pytest.mark.parametrize("name", HANDLES)
def test_the_loser_need_not_reach_its_write(project, name):
    handle, is_racy = HANDLES[name]
    assert kinds(project, True, handle, SERVER) == [CHECKED] * is_racy


def test_it_is_one_finding_whether_or_not_the_work_fails(project):
    handle = HANDLES["through helpers"][0]
    kinds(project, True, handle, SERVER)
    report = " ".join(project.awaitsan("report", "out.jsonl").stdout.split())
    assert "fails before this" in report and "fails with PermissionError" in report
    assert kinds(project, True, handle, SERVER.replace("raise error()", "return 2")) == [CHECKED]
    assert [record["error"] for record in project.records("finding")] == ["PermissionError", None]
