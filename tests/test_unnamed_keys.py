"""A write that does not name its keys races with the readers of those that it changes, and with no others."""

import pytest

PROGRAM = """
import asyncio, contextlib
from collections import Counter, OrderedDict

class Shared:
    def __init__(self):
        self.items = {items}

shared = Shared()

async def reader():
{reader}

async def writer():
    {writer}

async def main():
    await asyncio.gather(reader(), writer(), return_exceptions=True)

asyncio.run(main())
"""
INCREMENT = """
    count = shared.items["k"]
    await asyncio.sleep(0)
    shared.items["k"] = count + 1
"""
CHECKED = """
    if {} in shared.items:
        await asyncio.sleep(0)
        {}
"""
FILL = CHECKED.format("'new' not", "shared.items['new'] = object()")
ADD = CHECKED.format("'new' not", "shared.items.add('new')")
UNCHECKED = """
    await asyncio.sleep(0)
    {}
"""
TWO_KEYS = "OrderedDict(j=1, k=1)"
USES = ["shared.items.move_to_end('k')", "del shared.items['k']", "shared.items.pop('k')", "shared.items['k']"]


def findings_of(project, items, reader, writer, *options):
    project.watch(PROGRAM.format(items=items, reader=reader, writer=writer), *options)
    return project.findings()


def kinds_of(project, items, reader, writer):
    return [finding["kind"] for finding in findings_of(project, items, reader, writer)]


@pytest.mark.parametrize("is_same_key", [True, False])
@pytest.mark.parametrize(
    ("items", "reader", "writer", "key", "kind"),
    [
        ("Counter(k=1)", INCREMENT, "shared.items.update(['{}'])", "k", "lost-update"),
        ("Counter()", INCREMENT, "shared.items.update(['{}'])", "k", "lost-update"),
        ("Counter(k=1)", INCREMENT, "shared.items.subtract({}=3)", "k", "lost-update"),
        ("{'k': 1}", INCREMENT, "shared.items.update([('{}', 5)])", "k", "lost-update"),
        ("{'k': 1}", INCREMENT, "shared.items.update(**dict({}=5))", "k", "lost-update"),
        ("{'k': 1}", INCREMENT, "shared.items.update(dict(j=1), {}=5)", "k", "lost-update"),
        ("{'k': 1}", INCREMENT, "shared.items |= dict({}=5)", "k", "lost-update"),
        ("{'k': 1}", FILL, "shared.items.update((key, 1) for key in ['{}'])", "new", "check-then-act"),
        ("{'k'}", ADD, "shared.items.update(['{}'])", "new", "check-then-act"),
        (
            "{'k'}",
            CHECKED.format("'k'", "shared.items.remove('k')"),
            "shared.items -= set('{}')",
            "k",
            "check-then-act",
        ),
    ],
)
def test_an_update_counts_for_the_keys_that_it_changed(project, items, reader, writer, key, kind, is_same_key):
    findings = findings_of(project, items, reader, writer.format(key if is_same_key else "z"))
    assert [(finding["kind"], finding["other"]["function"]) for finding in findings] == [(kind, "writer")] * is_same_key


@pytest.mark.parametrize("is_same_key", [True, False])
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("shape", "kind"), [(CHECKED.format("'k'", "{}"), "check-then-act"), (UNCHECKED, "failed-use")]
)
def test_an_eviction_counts_for_the_key_that_it_took(project, shape, kind, use, is_same_key):
    writer = f"shared.items.popitem(last={is_same_key})"
    assert kinds_of(project, TWO_KEYS, shape.format(use), writer) == [kind] * is_same_key


@pytest.mark.parametrize(
    "act",
    [
        "if 'k' in shared.items: shared.items.move_to_end('k')",
        "with contextlib.suppress(KeyError): shared.items.move_to_end('k')",
        "shared.items.pop('k', None)",
    ],
)
def test_a_reader_may_allow_for_an_eviction(project, act):
    assert kinds_of(project, TWO_KEYS, CHECKED.format("'k'", act), "shared.items.popitem()") == []


@pytest.mark.parametrize("own", ["shared.items.update([('k', 7)])", "shared.items |= {'k': 7}"])
@pytest.mark.parametrize("is_before_the_await", [True, False])
@pytest.mark.parametrize("writer", ["pass", "shared.items.update([('z', 1)])"])
def test_the_tasks_own_update_is_not_blamed_on_another(project, own, is_before_the_await, writer):
    wait = "await asyncio.sleep(0)"
    reader = INCREMENT.replace(wait, f"{own}; {wait}" if is_before_the_await else f"{wait}; {own}")
    assert kinds_of(project, "{'k': 1}", reader, writer) == []


def test_to_put_back_what_was_taken_overwrites_no_other_eviction(project):
    reader = """
    key, value = shared.items.popitem() if shared.items else ("new", 0)
    await asyncio.sleep(0)
    shared.items[key] = value
"""
    assert kinds_of(project, TWO_KEYS, reader, "shared.items.popitem()") == []


def test_a_caught_move_to_end_is_a_check_under_predict_too(project):
    reader = """
    shared.items["k"] = object()
    await asyncio.sleep(0)
    with contextlib.suppress(KeyError):
        shared.items.move_to_end("k")
"""
    writer = "await asyncio.gather(reader(), reader(), evict())\n\nasync def evict():\n    shared.items.popitem()"
    assert findings_of(project, "OrderedDict()", reader, writer, "--predict") == []


@pytest.mark.parametrize("is_same_key", [True, False])
def test_a_store_from_a_snapshot_brings_back_the_key_that_was_evicted(project, is_same_key):
    reader = """
    snapshot = dict(shared.items)
    await asyncio.sleep(0)
    shared.items["k"] = snapshot["k"] + 1
"""
    writer = f"shared.items.popitem(last={is_same_key})"
    assert kinds_of(project, TWO_KEYS, reader, writer) == ["lost-update"] * is_same_key
