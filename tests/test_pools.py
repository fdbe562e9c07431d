"""To give back what was borrowed is no act on the check that lent it."""

import pytest
from handlers import CHECKED, kinds

MORE = """
async def take(self):
    if self.others: return self.others.pop()
    await work()
    return Service()

async def ask(self, link):
    await work()
    return []

def pick(self):
    if self.count < 9: return Service()

async def reply(self):
    return await self.ask(self.pick())

async def verdict(self):
    return await self.ask(self.count)
"""


@pytest.mark.parametrize(("item", "found"), [("link", []), ("Service()", [CHECKED])])
def test_a_pool_that_was_found_empty_takes_its_item_back(project, item, found):
    handle = f"link = await self.take()\nif not link.count: self.others.append({item})"
    assert kinds(project, True, handle, MORE) == found


@pytest.mark.parametrize(("error", "found"), [("asyncio.CancelledError", []), ("OSError", [CHECKED])])
def test_a_waiter_that_is_cancelled_gives_its_permit_back(project, error, found):
    handle = f"if self.count > 0: return\ntry: GAP; raise {error}\nexcept {error}: self.count += 1"
    assert kinds(project, True, handle) == found


@pytest.mark.parametrize(("helper", "found"), [("reply", []), ("verdict", [CHECKED])])
def test_a_test_of_a_reply_is_none_of_what_chose_the_link(project, helper, found):
    assert kinds(project, True, f"if not await self.{helper}(): GAP; self.count += 1", MORE) == found
