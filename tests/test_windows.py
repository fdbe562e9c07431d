"""Each way to spell a read, a check or an act opens or closes its window."""

import textwrap

import pytest
from handlers import CHECKED, LOST, MUTATED, is_racy_or_not, kinds

TOO_FEW = "if {} < 2: GAP; self.items.append(2)"
COPIED = "old = {}; GAP; self.items[:] = [*old, 2]"
BUMPED = "count = self.count + 1; GAP; {}"

READS_OF_THE_WHOLE = {
    "through a getter": (TOO_FEW.format("len(self.get_items())"), CHECKED),
    "through an awaited getter": (TOO_FEW.format("len(await self.fetch_items())"), CHECKED),
    "the truth of a getter": ("if self.get_items(): GAP; self.items.pop()", CHECKED),
    "through a walrus": ("if items := self.items: GAP; items.pop()", CHECKED),
    "through or": (TOO_FEW.format("len(self.items or ())"), CHECKED),
    "through a choice": (TOO_FEW.format("len(self.items if self else ())"), CHECKED),
    "the truth of a choice": ("if (self.items if self else ()): GAP; self.items.pop()", CHECKED),
    "through a cast": (COPIED.format("list(typing.cast(list, self.items))"), LOST),
    "by equality": ("wanted = [1]\nif self.items == wanted: GAP; self.items.append(2)", CHECKED),
    "as a superset": ("wanted = {2}\nif not wanted <= self.members: GAP; self.members.add(2)", CHECKED),
    "added under another name": ("items, more = self.items, [2]; new = items + more; GAP; items[:] = new", LOST),
}
READERS = [
    "map(int, {})",
    "filter(None, {})",
    "itertools.islice({}, 9)",
    "itertools.chain({})",
    "heapq.nlargest(9, {})",
    "dict.fromkeys({})",
    "set().union({})",
]
ACTS = {
    "on a choice": ("if len(self.items) < 2: GAP; (self.items if self else self.others).append(2)", CHECKED),
    "clear, then fill": ("old = [*self.items, 2]; GAP; self.items.clear(); self.items.extend(old)", LOST),
    "heapreplace": ("if self.items[0] == 1: GAP; heapq.heapreplace(self.items, 5)", CHECKED),
    "object.__setattr__": ("if self.link is None: GAP; object.__setattr__(self, 'link', object())", CHECKED),
    "a cut at a length that an item gave": ("size = self.items[0]; GAP; del self.items[:size]", LOST),
    "an equal UUID": ("key = uuid.UUID(int=7); old = self.table.get(key, 0); GAP; self.table[key] = old + 1", LOST),
}
ARGUMENTS = {
    "among starred ones": (BUMPED.format("self.put(*(1, 2, count))"), LOST),
    "after starred ones": (BUMPED.format("self.put(*(1, 2), count)"), LOST),
    "of a coroutine that is awaited later": ("saving = self.save(self.count + 1); await saving", LOST),
}
CHECKS = {
    "suppress": (
        "with contextlib.suppress(KeyError): return self.table['k']\nGAP; self.table['k'] = object()",
        CHECKED,
    ),
    "the else of a search": (
        "for item in self.others:\n    if item == 2: break\nelse: GAP; self.others.append(2)",
        CHECKED,
    ),
    "a skipped item": (
        "for key in (2, 3):\n    if key in self.members: continue\n    GAP; self.members.add(key)",
        CHECKED,
    ),
    "a flag that a search claims too late": (
        "for _ in range(2):\n    if not self.link:\n        await self.fetch_items(); GAP; self.link = True; break",
        CHECKED,
    ),
}
KEPT = {
    f"kept by {keeping}": (f"kept = {start}; {keeping}; GAP; self.count = {value} + 1", LOST)
    for start, keeping, value in [
        ("{}", "kept.setdefault(1, []).append(self.count)", "kept[1][0]"),
        ("[[]]", "kept[0].append(self.count)", "kept[0][0]"),
        ("{1: {}}", "kept[1][2] = self.count", "kept[1][2]"),
        ("[0]", "kept[0] += self.count", "kept[0]"),
        ("Service()", "kept.count += self.count", "kept.count"),
        ("[]", "heapq.heappush(kept, self.count)", "kept[0]"),
    ]
}
SHAPES = READS_OF_THE_WHOLE | ACTS | ARGUMENTS | CHECKS | KEPT


@is_racy_or_not
@pytest.mark.parametrize("shape", SHAPES)
def test_the_window_is_seen(project, shape, is_racy):
    handle, kind = SHAPES[shape]
    assert kinds(project, is_racy, handle) == [kind] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("reader", READERS)
def test_the_standard_library_reads_what_a_plain_function_gives_it(project, reader, is_racy):
    more = f"def copied(self): return list({reader.format('self.items')})"
    assert kinds(project, is_racy, COPIED.format("self.copied()"), more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("name", ["set", "extend", "join", "max", "list", "type", "cast"])
def test_a_method_may_share_its_name_with_a_built_in(project, name, is_racy):
    more = f"def {name}(self, count): self.count = count"
    assert kinds(project, is_racy, BUMPED.format(f"self.{name}(count)"), more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("name", ["work", "encode"])
def test_a_callback_may_share_its_name_with_a_function_or_a_method(project, name, is_racy):
    more = f"{name} = int\ndef stop(self): self.{name} = None"
    handle = f"if self.{name}: GAP; self.{name}()\nself.stop()"
    assert kinds(project, is_racy, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_decorator_of_a_coroutine_may_share_its_name_with_a_jit(project, is_racy):
    more = f"function = lambda body: body\n@function\nasync def bump(self): {BUMPED.format('self.count = count')}"
    assert kinds(project, is_racy, "await self.bump()", more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "more",
    [
        "def read(self, how=lambda self: self.count): return how(self)",
        "@(lambda body: lambda self: self.count)\ndef read(self): pass",
    ],
)
def test_a_lambda_in_a_heading_is_watched(project, more, is_racy):
    assert kinds(project, is_racy, "count = self.read(); GAP; self.count = count + 1", more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("test", ["self.link", "self.count == 0 and self.link", "not not self.link"])
def test_the_truth_of_an_attribute_may_come_from_its_length(project, test, is_racy):
    more = """
        class Pool:
            free = [1]
            def __len__(self): return len(self.free)
        link = Pool()
    """
    assert kinds(project, is_racy, f"if {test}: GAP; self.link.free.pop()", more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "sharing",
    [
        "def add(items=items): items.append(2)",
        "class Log: lines = items\ndef add(): Log.lines.append(2)",
        "log = contextvars.ContextVar('log'); log.set(items)\ndef add(): log.get().append(2)",
    ],
)
def test_a_local_container_can_be_shared_without_being_passed(project, sharing, is_racy):
    later = "asyncio.get_running_loop().call_soon(add)"
    handle = f"items = [1]\n{sharing}\n{later}; old = list(items); GAP; items[:] = old"
    assert kinds(project, is_racy, handle) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "loop", ["for _ in (item for item in {} if item): await work()", "[item for item in {} if await work()]"]
)
def test_a_comprehension_walks_a_live_container(project, loop, is_racy):
    items = "self.items" if is_racy else "list(self.items)"
    handle = f"if self.link: return self.items.append(2)\nself.link = True\n{loop.format(items)}"
    assert kinds(project, True, handle) == [MUTATED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("word", ["", "async "])
def test_a_comprehension_gets_what_a_generator_read(project, word, is_racy):
    more = f"{word}def counts(self): yield self.count"
    handle = f"(count,) = [count {word}for count in self.counts()]; GAP; self.count = count + 1"
    assert kinds(project, is_racy, handle, more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "more",
    [
        "def __setattr__(self, name, value): vars(self)['count' if name == 'total' else name] = value",
        "class Total:\n    def __set__(self, owner, value): owner.count = value\ntotal = Total()",
    ],
)
def test_a_value_reaches_a_hook_that_stores_it(project, more, is_racy):
    assert kinds(project, is_racy, BUMPED.format("self.total = count"), more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "block", ["async with self.entering({}), contextlib.nullcontext()", "async for _ in self.saving({})"]
)
def test_a_value_reaches_the_generator_behind_a_block(project, block, is_racy):
    more = """
        async def saving(self, count):
            yield await self.save(count)
        entering = contextlib.asynccontextmanager(saving)
    """
    assert kinds(project, is_racy, block.format("self.count + 1") + ": pass", more) == [LOST] * is_racy


@pytest.mark.parametrize(
    ("iterable", "state"),
    [
        ("self.get_items()", "Service.get_items()"),
        ("await self.fetch_items()", "Service.fetch_items()"),
        ("enumerate(filter(None, self.items))", "Service.items"),
    ],
)
def test_a_loop_is_named_for_what_it_walks(project, iterable, state):
    handle = f"if self.link: return self.items.append(2)\nself.link = True\nfor _ in {iterable}: GAP"
    assert kinds(project, True, handle) == [MUTATED]
    assert project.findings()[0]["state"] == state


@pytest.mark.parametrize(("clause", "expected"), [("except ValueError", []), ("finally", [CHECKED])])
def test_two_tasks_may_note_the_same_failure(project, clause, expected):
    handle = f"if self.link: return\ntry: await work(); int('x')\n{clause}: self.link = True"
    assert kinds(project, True, handle) == expected


@pytest.mark.parametrize(("taken", "expected"), [("self.others.pop()", []), ("self.others[0]", [CHECKED])])
def test_a_size_that_is_back_to_what_was_checked_still_holds(project, taken, expected):
    assert kinds(project, True, f"if not self.others: GAP; self.others.append(2)\nprint({taken})") == expected


@pytest.mark.parametrize(
    ("handle", "expected"),
    [
        ("if self.others:\n    if self.items: return\n    GAP\nelse: self.count += 1\nGAP", [CHECKED]),
        ("while self.others: break\nelse:\n    GAP\n    if self.link: raise OSError", []),
        ("if self.others:\n    if not self.link: return\nelse: GAP", [CHECKED]),
        ("if not self.others: GAP\nelse: GAP; return", [CHECKED]),
    ],
)
def test_a_branch_that_waits_may_leave_on_other_grounds_than_its_test(project, handle, expected):
    assert kinds(project, True, handle + "\nself.others.append(2)") == expected


def test_a_private_attribute_is_named_as_the_source_spells_it(project):
    assert kinds(project, True, "old = self.__tries; GAP; self.__tries = old + 1", "__tries = 0") == [LOST]
    assert project.findings()[0]["state"] == "Service.__tries"


def test_an_object_that_is_its_own_container_is_named_for_its_class(project):
    more = """
        class Tally(dict):
            async def bump(self): old = self.get("k", 0); GAP; self["k"] = old + 1
        tally = Tally()
    """
    assert kinds(project, True, "await self.tally.bump()", more) == [LOST]
    assert project.findings()[0]["state"] == "Tally['k']"


@pytest.mark.parametrize(("write", "expected"), [("Service.count = 5", []), ("exec('self.count = 5')", [LOST])])
def test_a_write_to_the_class_is_no_sign_of_an_unwatched_writer(project, write, expected):
    handle = f"if self.items: self.items.pop(); count = self.count; GAP; {write}; self.count = count + 1"
    assert kinds(project, True, handle) == expected


@pytest.mark.parametrize(
    "handle",
    [
        "old = list(self.items); GAP\nif self.items == old: self.items[:] = [*old, 2]",
        "if len(self.items) < 2:\n    GAP\n    if len(self.get_items()) < 2: self.items.append(2)",
        "old = list(self.items); self.items.append(2); GAP\nif self: self.items.clear()\nelse: self.items.extend(old)",
        "old = list(self.items); GAP; new = [*self.items, *old]; self.items.clear(); self.items.extend(new)",
        "key = uuid.uuid4(); old = self.table.get(key, 0); GAP; self.table[key] = old + 1",
        "self.table.setdefault(uuid.UUID(int=7), 0)\nif self.link: return\nself.link, key = True, uuid.UUID(int=7)\n"
        "old = self.table[key]; GAP; self.table[key] = old + 1",
        "while not self.count:\n    if self.link: await work(); continue\n    print(); GAP; self.link = True; return",
        "while True:\n    if self.link: await work(); break\n    print(); GAP; self.link = True",
    ],
)
def test_correct_code_of_the_same_spelling_is_quiet(project, handle):
    assert kinds(project, True, handle) == []


@is_racy_or_not
@pytest.mark.parametrize(
    "handle",
    [
        "await self.note(self.table)",
        "await asyncio.gather(self.note(self.table))",
        "if len(self.table) < 9: await asyncio.gather(self.note(self.table)); await work()",
        "if self.table is not None: self.table['k'] = object(); GAP; str(self.table['k'])",
        "if self.table is None: self.table = {}\nself.table['k'] = object(); GAP; str(self.table['k'])",
    ],
)
def test_these_uses_of_a_container_are_no_read_of_what_a_store_replaces(project, handle, is_racy):
    more = "async def note(self, table): table['k'] = object(); GAP; str(table['k'])"
    assert kinds(project, is_racy, handle, more) == ["clobbered-write"] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("use", ["print(end=''); self.link.real", "if self.count >= 0: self.link.real"])
def test_a_failure_is_laid_to_the_right_one_of_two_statements_on_a_line(project, use, is_racy):
    handle = f"if self.items:\n    self.items.pop(); self.open(); GAP\n    {use}\nelse: self.link = None"
    assert kinds(project, is_racy, handle, "def open(self): self.link = 1") == ["failed-use"] * is_racy


@pytest.mark.parametrize(("test", "expected"), [("{} is mine", []), ("{}", ["clobbered-write"])])
@pytest.mark.parametrize(
    ("store", "read", "value"),
    [
        ("self.table['k']", "pass", "self.table.get('k')"),
        ("self.table['k']", "current = self.table.get('k')", "current"),
        ("self.link", "pass", "getattr(self, 'link')"),
        ("self.link", "current = self.link", "current"),
    ],
)
def test_a_task_may_look_whether_its_store_is_still_its_own(project, store, read, value, test, expected):
    handle = f"mine = object(); {store} = mine; GAP; {read}\nif {test.format(value)}: await work()"
    assert kinds(project, True, handle) == expected


@pytest.mark.parametrize(("key", "expected"), [("'old'", [LOST]), ("'new'", [])])
@pytest.mark.parametrize("keep", ["kept['old'] = [self.count]", "kept.setdefault('old', []).append(self.count)"])
def test_a_local_container_holds_a_read_only_under_its_own_key(project, keep, key, expected):
    assert kinds(project, True, f"kept = {{'new': [5]}}; {keep}; GAP; self.count = kept[{key}][0] + 1") == expected


MANAGERS = """
    lock = asyncio.Lock()
    def get_lock(self): return self.lock
    async def fetch_lock(self): return self.lock
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "manager", ["lock", "self.lock", "self.get_lock()", "await self.fetch_lock()", "[lock][0]", "(\n    lock\n)"]
)
def test_a_task_waits_its_turn_however_the_lock_is_spelt(project, manager, is_racy):
    more = textwrap.dedent(MANAGERS) + "async def advance(self, count): await work(count); self.count = id(work)"
    read = "count = self.count"
    before, inside = (read, "pass") if is_racy else ("pass", read)
    handle = f"lock = self.lock; {before}\nasync with {manager}: {inside}; await self.advance(count)"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("ending", ["pass", "raise OSError"])
@pytest.mark.parametrize("block", ["with self.Batch(self)", "async with self.Batch(self)", "with self.Batch(of=self)"])
def test_a_value_that_a_manager_is_given_in_its_block_reaches_its_exit(project, block, ending, is_racy):
    more = """
        class Batch:
            def __init__(self, of): self.of = of
            def set(self, count): self.wanted = count
            def __enter__(self): return self
            def __exit__(self, *_): self.of.count = self.wanted
            async def __aenter__(self): return self
            async def __aexit__(self, *_): self.of.count = self.wanted
    """
    handle = f"{block} as batch: batch.set(self.count + 1); GAP; {ending}"
    assert kinds(project, is_racy, handle, more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("reset", ["self.others = []", "self.others.clear()"])
def test_a_report_may_be_made_through_a_local(project, reset, is_racy):
    steps = ["await work(full)", reset if is_racy else "self.others = []"]
    handle = f"if self.items: self.items.pop(); full = self.others; {'; '.join(steps if is_racy else steps[::-1])}\n"
    assert kinds(project, True, handle + "else: self.others.append(1)") == [LOST] * is_racy


@is_racy_or_not
def test_a_setter_may_call_the_one_that_it_overrides(project, is_racy):
    more = """
        def set_count(self, count): self.count = count
        Inherited = type("Inherited", (), {"size": property(None, set_count)})
        size = property(lambda self: self.count, lambda self, size: self.Inherited.size.fset(self, size))
    """
    assert kinds(project, is_racy, "size = self.size; GAP; self.size = size + 1", more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "hooks",
    [
        "'__setattr__': dict.__setitem__, '__getattr__': dict.get",
        "'__setattr__': eval('lambda self, name, value: self.update({name: value})'), '__getattr__': dict.get",
    ],
)
@pytest.mark.parametrize(
    ("handle", "kind"),
    [("n = self.box.n; GAP; self.box.n = n + 1", LOST), ("if not self.box.link: GAP; self.box.link = [1]", CHECKED)],
)
def test_a_dict_may_offer_its_items_as_attributes(project, handle, kind, hooks, is_racy):
    more = f"box = type('Box', (dict,), {{{hooks}}})(n=0, inner={{'n': 7}})"
    assert kinds(project, is_racy, handle, more) == [kind] * is_racy


@is_racy_or_not
def test_a_value_reaches_a_setter_through_a_wrapt_decorator(project, is_racy):
    more = """
        @__import__("wrapt").decorator
        def logged(wrapped, instance, args, kwargs): return wrapped(*args, **kwargs)

        @logged
        def set_count(self, count): self.count = count
    """
    assert kinds(project, is_racy, "count = self.count; GAP; self.set_count(count + 1)", more) == [LOST] * is_racy
