"""A loop is watched, whatever stands between it and the container that it walks."""

import sys

import pytest

PROGRAM = """
import asyncio, collections, heapq, itertools, weakref

class Part: pass

parts = [Part() for _ in range(5)]

class Hub:
    def __init__(self):
        self.members, self.guests = {start}, [1]

    def chosen(self):
        return (member for member in self.members if member)

    async def broadcast(self):
        for turn, _ in enumerate({iterable}):
            await asyncio.sleep(0)
            if turn > 5: break

    async def announce(self):
        for _ in {iterable}:
            await asyncio.sleep(0)

    async def join(self):
        await asyncio.sleep(0)
        {change}

async def main():
    hub = Hub()
    await asyncio.gather(hub.{loop}(), hub.join(), return_exceptions=True)

asyncio.run(main())
"""
ADAPTERS = [
    "self.chosen()",
    "itertools.chain(self.members)",
    "itertools.chain(self.guests, self.members)",
    "itertools.chain.from_iterable([self.members])",
    "zip([1, 2, 3, 4], self.members)",
    "zip(range(4), self.members)",
    "itertools.zip_longest(self.guests, self.members)",
    "itertools.takewhile(bool, self.members)",
    "itertools.cycle(self.members)",
    "itertools.islice(itertools.pairwise(self.members), 9)",
    "heapq.merge(self.members)",
]
WEAK_COPIES_FIRST = pytest.mark.skipif(sys.version_info >= (3, 14), reason="there, a weak collection walks a copy")
COLLECTIONS = [
    ("collections.UserDict(a=1, b=2, c=3, d=4)", "self.members['e'] = 5", "self.members['a'] = 5"),
    ("collections.UserDict(a=1, b=2, c=3, d=4)", "del self.members['d']", "self.members.pop('e', None)"),
    ("collections.UserDict(a=1, b=2, c=3, d=4)", "for key in 'de': self.members.pop(key, None)", "pass"),
    pytest.param(
        "weakref.WeakSet(parts[:4])",
        "self.members.add(parts[4])",
        "self.members.add(parts[0])",
        marks=WEAK_COPIES_FIRST,
    ),
    pytest.param(
        "weakref.WeakValueDictionary(enumerate(parts))",
        "self.members.pop(4)",
        "self.members.setdefault(0, parts[1])",
        marks=WEAK_COPIES_FIRST,
    ),
]


def states(project, iterable, change, start="{1, 2, 3, 4}", loop="announce", options=()):
    project.watch(PROGRAM.format(iterable=iterable, change=change, start=start, loop=loop), *options)
    assert {finding["kind"] for finding in project.findings()} <= {"mutated-during-iteration"}
    return [finding["state"] for finding in project.findings()]


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_an_adapter_leads_to_the_container(project, adapter, is_racy):
    change = "self.members.add(9)" if is_racy else "self.members = {9}"
    assert states(project, adapter, change, loop="broadcast") == ["Hub.members"] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(("start", "change", "harmless"), COLLECTIONS)
def test_a_collection_of_a_library_leads_to_its_container(project, start, change, harmless, is_racy):
    assert states(project, "self.members", change if is_racy else harmless, start) == ["Hub.members"] * is_racy


@pytest.mark.parametrize(("view", "expected"), [("{}.values()", ["Hub.members"]), ("list({}.values())", [])])
def test_so_does_a_view_of_it(project, view, expected):
    start = "collections.UserDict(a=1, b=2, c=3)"
    assert states(project, view.format("self.members"), "self.members.clear()", start) == expected


@pytest.mark.parametrize(
    "iterable",
    [
        "itertools.chain(self.members, self.guests)",  # not reached yet
        "itertools.chain(self.guests, self.members)",  # left behind
        "itertools.product(self.guests, self.members)",  # copied
        "itertools.accumulate([self.guests, self.guests, self.guests])",  # an item, and not what is walked
    ],
)
def test_a_container_that_is_not_being_walked_may_change(project, iterable):
    assert states(project, iterable, "self.guests.append(2)") == []


def test_a_step_through_an_adapter_is_no_ground_for_a_prediction(project):
    change = "for _ in range(9): await asyncio.sleep(0)\n        self.members.add(9)"
    assert states(project, "self.members", change, options=["--predict"]) == ["Hub.members"]
    (project.root / "out.jsonl").unlink()
    assert states(project, "itertools.chain(self.members)", change, options=["--predict"]) == []
