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


WAYS_TO_CALL = """
import functools

def traced(function):
    def wrapper(self, *arguments, **options):
        return function(self, *arguments, **options)
    return wrapper

def named(function):
    async def wrapper(self, note, count):
        return await function(self, note, count)
    return wrapper

async def store(self, note, count):
    self.count = count

async def retry(self, work, *arguments):
    return await work(*arguments)

async def tell(self, sender, note, count):
    self.count = count

traced_store, named_store, twice_store = traced(store), named(store), named(traced(store))
handlers = {"set": store}
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "call",
    [
        "self.traced_store({})",
        "self.named_store({})",
        "self.twice_store({})",
        "type(self).store(self, {})",
        "self.handlers['set'](self, {})",
        "self.tell(self, {})",
        "self.retry(self.store, {})",
    ],
)
def test_each_argument_reaches_its_own_parameter(project, call, is_racy):
    is_starred = "traced" in call or "twice" in call or "retry" in call  # then any may reach any
    arguments = "0, old + 1" if is_racy else "0, 7" if is_starred else "old, 7"
    handle = f"old = self.count\nGAP\nawait {call.format(arguments)}"
    assert kinds(project, True, handle, WAYS_TO_CALL) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("work", ["lambda: self.store(0, {})", "self.functools.partial(self.store, 0, {})"])
def test_a_callable_supplies_the_arguments_that_its_call_does_not(project, work, is_racy):
    handle = f"old = self.count\nGAP\nawait self.retry({work.format('old + 1' if is_racy else 7)})"
    assert kinds(project, True, handle, WAYS_TO_CALL) == [LOST] * is_racy


@is_racy_or_not
def test_a_function_of_a_module_may_name_its_first_parameter_self(project, is_racy):
    project.write("helpers.py", "def put(self, note, count):\n    self.count = count\n")
    arguments = "0, old + 1" if is_racy else "old, random.random()"
    handle = f"from helpers import put\nold = Service.count\nGAP\nput(Service, {arguments})"
    assert kinds(project, True, handle) == [LOST] * is_racy
