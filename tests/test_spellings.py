"""A read or a write counts the same however it is spelt."""

import textwrap

import pytest

PROGRAM = """
import asyncio
from collections import Counter

items = {items}

async def work(*arguments):
    await asyncio.sleep(0)

class Service:
    async def handle(self, key):
        global items
{handle}

    async def rival(self, key):
        {rival}

async def main():
    service = Service()
    service.items = items
    await asyncio.gather(service.handle("k"), service.rival({key!r}))

asyncio.run(main())
"""
LOST, CHECKED = "lost-update", "check-then-act"


def kinds(project, items, handle, rival="await self.handle(key)", key="k", options=()):
    body = textwrap.indent(textwrap.dedent(handle), " " * 8)
    project.watch(PROGRAM.format(items=items, handle=body, rival=rival, key=key), *options)
    return [finding["kind"] for finding in project.findings()]


same_key_or_not = pytest.mark.parametrize("key", ["k", "z"])


@same_key_or_not
@pytest.mark.parametrize("items", ["{}", "{'k': 1, 'z': 1}"])
@pytest.mark.parametrize(
    ("handle", "kind"),
    [
        ("count = self.items.setdefault(key, 0); await work(); self.items[key] = count + 1", LOST),
        ("if self.items.setdefault(key, 1) > 0: await work(); self.items[key] -= 1", CHECKED),
    ],
)
def test_setdefault_reads_its_key(project, handle, kind, items, key):
    assert kinds(project, items, handle, key=key) == [kind] * (key == "k")


@pytest.mark.parametrize(("items", "expected"), [("{}", []), ("{'k': 0}", [CHECKED])])
def test_setdefault_claims_the_key_only_if_it_adds_it(project, items, expected):
    handle = "if not self.items.setdefault(key, 0): await work(); self.items[key] = object()"
    assert kinds(project, items, handle, rival="self.items[key] = 1") == expected


def test_a_single_flight_by_setdefault_is_quiet(project):
    handle = """
        mine = asyncio.Event()
        flight = self.items.setdefault(key, mine)
        if flight is not mine:
            return await flight.wait()
        await work()
        del self.items[key]
        mine.set()
    """
    assert kinds(project, "{}", handle, options=["--predict"]) == []


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    "text", ["f'{self.items}'", "'%s' % self.items", "'%s %s' % (key, self.items)", "'{}'.format(self.items)"]
)
def test_to_format_a_container_reads_all_of_it(project, text, is_racy):
    rest = "await work(text); self.items.clear()" if is_racy else "self.items.clear(); await work(text)"
    assert kinds(project, "[1]", f"text = {text}; {rest}", rival="self.items.append(2)") == [LOST] * is_racy


FILTERED = """
    missing = [name for name in [key, key * 2] if name not in self.items]
    for name in missing:
        await work()
        {}
"""


@same_key_or_not
def test_a_filter_governs_the_loop_over_its_result(project, key):
    assert kinds(project, "{}", FILTERED.format("self.items[name] = object()"), key=key) == [CHECKED] * (key == "k")


@pytest.mark.parametrize("act", ["self.items.setdefault(name, 1)", "if name not in self.items: self.items[name] = 1"])
def test_a_filter_may_be_checked_again(project, act):
    assert kinds(project, "{}", FILTERED.format(act)) == []


@pytest.mark.parametrize("is_before_the_await", [True, False])
def test_a_filter_governs_a_round_from_its_first_await(project, is_before_the_await):
    steps = ["self.items[name] = self.items.get(name, 0) + 1", "await work()"]
    body = "; ".join(steps if is_before_the_await else reversed(steps))
    handle = f"for name in [name for name in 'jk' if name not in self.items]: {body}"
    assert kinds(project, "{}", handle, rival="self.items[key] = 1") == [CHECKED] * (not is_before_the_await)


@same_key_or_not
@pytest.mark.parametrize(
    "act", ["self.items.update(new)", "self.items |= new", "for name in new: self.items.add(name)"]
)
@pytest.mark.parametrize("is_worked_on", [True, False])
def test_a_filter_governs_a_later_write_of_its_result(project, act, is_worked_on, key):
    given = "new" if is_worked_on else ""
    handle = f"new = {{name for name in [key] if name not in self.items}}\nawait work({given})\n{act}"
    assert kinds(project, "set()", handle, key=key) == [CHECKED] * (is_worked_on and key == "k")


@pytest.mark.parametrize("options", [[], ["--predict"]])
@pytest.mark.parametrize(("rival", "expected"), [("await self.handle(key)", []), ("del self.items[key]", [CHECKED])])
@pytest.mark.parametrize("act", ["self.items[key] = object()", "self.items[key] += 1"])
def test_a_new_value_does_not_undo_a_check_that_the_key_is_there(project, act, rival, expected, options):
    handle = f"if key in self.items: await work(); {act}"
    assert kinds(project, "Counter(k=1)", handle, rival=rival, options=options) == expected


def test_a_filter_on_values_only_picks_the_work(project):
    handle = """
        for name in [name for name in self.items if self.items[name] > 0]:
            count = self.items[name]
            await work(count)
            self.items[name] -= count
    """
    assert kinds(project, "{'k': 1}", handle, rival="self.items[key] += 1") == []


@same_key_or_not
@pytest.mark.parametrize(
    "act",
    [
        "self.items.update([key])",
        "self.items.update(('other', key))",
        "self.items |= {key}",
        "items |= frozenset([key])",
        "alias = self.items; alias |= {key}",
    ],
)
def test_a_set_update_writes_each_of_its_members(project, act, key):
    handle = f"if key not in self.items: await work(); {act}"
    assert kinds(project, "set()", handle, key=key) == [CHECKED] * (key == "k")


@same_key_or_not
@pytest.mark.parametrize("target", ["self.items", "items", "alias"])
def test_a_merge_stores_each_of_its_items(project, target, key):
    handle = f"alias = self.items; count = alias[key]; await work(); {target} |= {{key: count + 1}}"
    assert kinds(project, "{'k': 1, 'z': 1}", handle, key=key) == [LOST] * (key == "k")


@pytest.mark.parametrize(
    ("items", "handle"),
    [
        ("Counter(k=1)", "count = self.items[key]; await work(); self.items |= Counter({key: count + 1})"),
        ("{'k': 1}", "count = self.items[key]; await work(); self.items |= {key: max(count, self.items[key]) + 1}"),
        ("1", "flags = self.items; await work(); self.items |= flags << 1"),
    ],
)
def test_a_merge_that_allows_for_the_present_value_loses_nothing(project, items, handle):
    assert kinds(project, items, handle) == []


@pytest.mark.parametrize("options", [[], ["--predict"]])
@pytest.mark.parametrize("is_same_object", [True, False])
@pytest.mark.parametrize(
    ("items", "handle"),
    [
        ("{'k': []}", "log = self.items[key]; await work(); log.append(1); self.items[key] = STORED"),
        ("{}", "log = self.items.setdefault(key, []); await work(); log.append(1); self.items[key] = STORED"),
        ("{'k': [0]}", "if log := self.items.get(key): await work(); log.append(1); self.items[key] = STORED"),
        ("[]", "log = self.items; await work(); log.append(1); self.items = STORED"),
    ],
)
def test_to_put_back_the_object_that_is_there_loses_nothing(project, items, handle, is_same_object, options):
    handle = handle.replace("STORED", "log" if is_same_object else "[*log]")
    assert set(kinds(project, items, handle, options=options)) == (set() if is_same_object else {LOST})


def test_to_put_back_an_object_that_was_replaced_loses_the_new_one(project):
    handle = "log = self.items[key]; await work(); self.items[key] = log"
    assert kinds(project, "{'k': []}", handle, rival="self.items[key] = [1]") == [LOST]


@pytest.mark.parametrize("options", [(), ("--predict",)], ids=["observed", "predicted"])
@pytest.mark.parametrize(
    ("rival", "moves_it"),
    [
        ("self.items.pop()", False),
        ("self.items.pop(2)", False),
        ("self.items.pop(1)", True),
        ("self.items.pop(-2)", False),
        ("self.items.pop(-3)", True),
        ("del self.items[2]", False),
        ("del self.items[-1]", False),
        ("del self.items[0]", True),
        ("self.items.insert(2, 0)", False),
        ("self.items.insert(99, 0)", False),
        ("self.items.insert(1, 0)", True),
        ("self.items.insert(-99, 0)", True),
        ("self.items.remove(5)", True),
    ],
)
def test_a_shift_leaves_the_items_before_it_alone(project, rival, moves_it, options):
    handle = "old = self.items[1]; await work(); self.items[1] = old + 1"
    assert kinds(project, "[5, 6, 7, 8]", handle, rival, options=options) == [LOST] * moves_it


@pytest.mark.parametrize("check", ["self.items[-1] == 8", "self.items[3] == 8"])
def test_a_pop_takes_the_top_that_another_task_checked(project, check):
    handle = f"if {check}: await work(); self.items.pop()"
    assert kinds(project, "[5, 6, 7, 8]", handle, "self.items.pop()") == [CHECKED]


@same_key_or_not
@pytest.mark.parametrize("keys", ["{}.keys()", "list({})", "set({}.keys())", "(table := {}).keys()", "({} or dict())"])
@pytest.mark.parametrize("owner", ["self.items", "items"])
def test_in_asks_about_one_key_of_a_view_or_a_copy_too(project, owner, keys, key):
    handle = f"if key not in {keys.format(owner)}: await work(); self.items[key] = object()"
    assert kinds(project, "{}", handle, key=key) == [CHECKED] * (key == "k")


def test_in_still_reads_all_the_values(project):
    handle = "if 1 not in list(self.items.values()): await work(); self.items[key] = 1"
    assert kinds(project, "{}", handle, key="z") == [CHECKED]


@pytest.mark.parametrize(("items", "expected"), [("[1]", []), ("[]", [CHECKED])])
@pytest.mark.parametrize("test", ["", " > 0", " != 0", " >= 1", " == 0", " < 1"])
def test_a_length_against_zero_only_asks_whether_it_is_empty(project, test, items, expected):
    act = "await work(); self.items.append(key)"
    assert kinds(project, items, f"if len(self.items){test}: {act}\nelse: {act}") == expected


@same_key_or_not
@pytest.mark.parametrize(
    "test",
    [
        "not (self.items and key in self.items)",
        "len(self.items) == 0 or key not in self.items",
        "(self.items or {}).get(key) is None",
        "(lambda table, key: key not in table)(self.items, key)",
    ],
)
def test_a_check_of_one_key_stays_one_beside_a_look_at_the_container(project, test, key):
    handle = f"if {test}: await work(); self.items[key] = object()"
    assert kinds(project, "{}", handle, key=key) == [CHECKED] * (key == "k")


@pytest.mark.parametrize("test", ["not self.items and key not in self.items", "not self.items or self.items.get(key)"])
def test_emptiness_may_be_the_very_check(project, test):
    assert kinds(project, "{}", f"if {test}: await work(); self.items[key] = 'leader'", key="z") == [CHECKED]


@pytest.mark.parametrize(("more", "expected"), [("{'k': 2}", []), ("{'z': 2}", ["mutated-during-iteration"])])
def test_an_awaited_merge_disturbs_a_loop_only_with_a_new_key(project, more, expected):
    handle = "with contextlib.suppress(RuntimeError):\n    for _ in self.items: await work(); await work()"
    rival = f"self.items |= await asyncio.sleep(0, {more})"
    assert kinds(project, "{'k': 1}", f"import contextlib\n{handle}", rival) == expected


def test_a_container_that_unwatched_code_tests_is_checked_whole(project):
    handle = "if not eval('lambda table: table')(self.items): await work(); self.items[key] = 1"
    assert kinds(project, "{}", handle, key="z") == [CHECKED]


@same_key_or_not
@pytest.mark.parametrize(
    "act", ["self.items += [key]", "self.items.extend([key])", "mine = self.items; mine += [key]", "items += [0, key]"]
)
def test_each_way_to_add_a_member_to_a_list(project, act, key):
    assert kinds(project, "[]", f"if key not in self.items: await work(); {act}", key=key) == [CHECKED] * (key == "k")


@pytest.mark.parametrize("is_checked", [True, False])
@pytest.mark.parametrize(("items", "target"), [("[]", "self.items"), ("[]", "items"), ("{'k': []}", "self.items[key]")])
def test_an_awaited_extension_is_a_write_that_loses_nothing(project, items, target, is_checked):
    handle = f"if {f'not {target}' if is_checked else 'key'}: {target} += await asyncio.sleep(0, [1])"
    assert kinds(project, items, handle) == [CHECKED] * is_checked


@pytest.mark.parametrize("options", [(), ("--predict",)])
@pytest.mark.parametrize(
    ("store", "rival", "expected"),
    [
        ("old + 1", "self.items[key] += 1", [LOST]),
        ("self.items[key] + 1", "self.items[key] += 1", []),
        ("old + 1", "del self.items[key]", []),
    ],
)
def test_to_find_the_key_again_says_nothing_about_its_value(project, store, rival, expected, options):
    handle = f"old = self.items[key]; await work(old)\nif key in self.items: self.items[key] = {store}"
    assert kinds(project, "{'k': 0}", handle, rival, options=options) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("+= 1", "-= 1", []),
        ("-= len(key)", "+= len(key)", []),
        ("= self.items.get(key, 0) + 1", "= max(0, self.items[key] - 1)", []),
        ("+= 1", "-= 2", [CHECKED]),
        ("+= 1", "= 0", [CHECKED]),
    ],
)
@pytest.mark.parametrize("items", ["{'k': 0}", "Counter()"])
def test_a_task_that_counted_itself_in_may_count_itself_out(project, items, before, after, expected):
    handle = f"self.items[key] {before}\nif self.items[key] < 9: await work(); self.items[key] {after}"
    assert kinds(project, items, handle) == expected


def test_to_take_what_another_branch_adds_is_no_counting_out(project):
    handle = "if not key: self.items[key] += 1\nif self.items[key] >= 1: await work(); self.items[key] -= 1"
    assert kinds(project, "{'k': 1}", handle) == [CHECKED]


@pytest.mark.parametrize(
    ("awaited", "expected"),
    [
        ("self.items['flight']", []),
        ("asyncio.shield(self.items['flight'])", []),
        ("flight", []),
        ("asyncio.sleep(0, self)", [CHECKED]),
    ],
)
def test_callers_of_one_flight_may_each_store_its_result(project, awaited, expected):
    handle = "if 'flight' not in self.items: self.items['flight'] = asyncio.create_task(asyncio.sleep(0, self))\n"
    handle += f"flight = self.items['flight']\nif key not in self.items: self.items[key] = await {awaited}"
    assert kinds(project, "{}", handle) == expected


@pytest.mark.parametrize(("room", "expected"), [("self.items.get('room', {})", []), ("{}", [CHECKED])])
def test_to_put_back_an_object_that_was_just_read_changes_nothing(project, room, expected):
    handle = f"if key not in self.items.get('room', ()): await work(); room = {room}; self.items['room'] = room"
    assert kinds(project, "{}", handle) == expected
