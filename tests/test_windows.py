"""Two tasks run one handler. GAP is an await in a racy program, and mostly nothing in its twin."""

import textwrap

import pytest

LOST, CHECKED, MUTATED = "lost-update", "check-then-act", "mutated-during-iteration"

PROGRAM = """
import asyncio, concurrent.futures, contextlib, contextvars, heapq, itertools, threading, time, typing, uuid

async def work(*arguments):
    await asyncio.sleep(0)

class Service:
    count, link = 0, None

    def __init__(self):
        self.items, self.others, self.table, self.members = [1], [], {{}}, {{1}}

    def get_items(self):
        return self.items

    async def fetch_items(self):
        return self.items

    def put(self, first, second, count):
        self.count = count

    async def save(self, count):
        GAP
        self.count = count

{more}

    async def handle(self):
{handle}
        await work()

async def main():
    service = Service()
    await asyncio.gather(service.handle(), service.handle(), return_exceptions=True)

asyncio.run(main())
"""
TOO_FEW = "if {} < 2: GAP; self.items.append(2)"
COPIED = "old = {}; GAP; self.items[:] = [*old, 2]"
RESET = "if self.members:\n    self.members.pop()\n    {}\n    self.items.clear()\nelse: self.items.append(2)"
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

is_racy_or_not = pytest.mark.parametrize("is_racy", [True, False])


def kinds(project, is_racy, handle, more="", options=()):
    parts = {"handle": textwrap.indent(handle, " " * 8), "more": textwrap.indent(textwrap.dedent(more), " " * 4)}
    project.watch(PROGRAM.format(**parts).replace("GAP", "await work()" if is_racy else "pass"), *options)
    return [finding["kind"] for finding in project.findings()]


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


@is_racy_or_not
@pytest.mark.parametrize("runtime", ["asyncio", "anyio", "trio"])
def test_a_check_governs_the_job_that_its_task_awaits(project, runtime, is_racy):
    to_thread = "asyncio.to_thread" if runtime == "asyncio" else f"{runtime}.to_thread.run_sync"
    project.watch(f"""
        import asyncio, contextlib, time, anyio, trio

        class Service:
            model = None

            def load(self):
                time.sleep(0.2)
                self.model = object()

            async def predict(self, lock):
                async with lock:
                    if self.model is None:
                        await {to_thread}(self.load)

        async def main():
            service, lock = Service(), {"contextlib.nullcontext" if is_racy else "anyio.Lock"}()
            async with anyio.create_task_group() as group:
                group.start_soon(service.predict, lock)
                group.start_soon(service.predict, lock)

        anyio.run(main, backend={"trio" if runtime == "trio" else "asyncio"!r})
    """)
    assert [finding["kind"] for finding in project.findings()] == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("call", ["gather(self.child())", "shield(self.child())", "to_thread(self.job)"])
def test_what_a_task_awaits_may_check_again_for_it(project, call, is_racy):
    act = "self.count += 1" if is_racy else "if self.count < 9: self.count += 1"
    more = f"""
        lock = threading.Lock()
        async def child(self):
            {act}
        def job(self):
            with self.lock:
                time.sleep(0.1)
                {act}
    """
    assert kinds(project, True, f"if self.count < 9: await asyncio.{call}", more) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_child_may_use_what_its_parent_checked(project, is_racy):
    more = f"link = 'open'\nasync def child(self): {'self.link.upper()' if is_racy else 'print(self.link)'}"
    handle = "if self.count: self.link = None\nself.count = 1\nif self.link: await asyncio.gather(self.child())"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_shielded_child_is_awaited(project, is_racy):
    stale, fresh = "self.save(self.count + 1)", "self.save(1)"
    assert kinds(project, True, f"await asyncio.shield({stale if is_racy else fresh})") == [LOST] * is_racy


@is_racy_or_not
def test_cancelling_a_task_settles_the_future_that_it_awaits(project, is_racy):
    more = "async def ask(self, reply): await reply"
    handle = """
if self.link:
    await work()
    return self.link.cancel()
reply = asyncio.get_running_loop().create_future()
self.link = asyncio.create_task(self.ask(reply))
await work()
if not reply.done():
    GAP
    reply.set_result(1)
"""
    assert kinds(project, is_racy, handle, more) == ["failed-use"] * is_racy


@pytest.mark.parametrize(("last_act", "expected"), [("None", []), ("object()", [CHECKED])])
def test_the_task_that_is_awaited_may_store_the_same_constant(project, last_act, expected):
    more = f"async def serve(self): await work(); self.link = {last_act}"
    handle = """
if self.link is None:
    self.link = asyncio.create_task(self.serve())
else:
    print("stopping")
    await self.link
    self.link = None
"""
    assert kinds(project, True, handle, more) == expected


@pytest.mark.parametrize(("call", "expected"), [("cancel", []), ("get_name", [CHECKED])])
def test_two_tasks_may_cancel_one_and_forget_it(project, call, expected):
    handle = f"""
if not self.count: self.count, self.link = 1, asyncio.create_task(work())
if self.link is not None:
    self.link.{call}()
    with contextlib.suppress(asyncio.CancelledError): await self.link
    self.link = None
"""
    assert kinds(project, True, handle) == expected


@pytest.mark.parametrize(("clause", "expected"), [("except ValueError", []), ("finally", [CHECKED])])
def test_two_tasks_may_note_the_same_failure(project, clause, expected):
    handle = f"if self.link: return\ntry: await work(); int('x')\n{clause}: self.link = True"
    assert kinds(project, True, handle) == expected


@pytest.mark.parametrize(
    ("flush", "expected"),
    [
        ("batch, self.items = self.items, []", []),
        ("batch = list(self.items); self.items.clear()", []),
        ("batch, self.items = self.items, list()", []),
        ("batch, self.items = self.items, [0]", [CHECKED]),
        ("self.items.clear()", [CHECKED]),
    ],
)
def test_a_full_buffer_may_be_taken_whatever_others_did(project, flush, expected):
    handle = f"self.items.append(2)\nif len(self.items) >= 2: GAP; {flush}"
    assert kinds(project, True, handle) == expected


def test_a_job_may_check_again_before_its_task_has_suspended(project):
    more = """
        class Executor(concurrent.futures.ThreadPoolExecutor):
            def submit(self, *arguments):
                future = super().submit(*arguments)
                Service.has_checked.wait()
                return future

        has_checked = threading.Event()

        def job(self):
            rival = threading.Thread(target=lambda: setattr(self, "count", 1))
            rival.start()
            rival.join()
            if self.count < 9:
                self.has_checked.set()
                time.sleep(0.1)
                self.count += 1
    """
    handle = """
if self.link: return
self.link = asyncio.get_running_loop().set_default_executor(self.Executor()) or True
if self.count < 9: await asyncio.to_thread(self.job)
"""
    assert kinds(project, True, handle, more) == []


def test_a_task_is_no_rival_of_the_child_that_it_shields(project):
    more = "async def load(self): await work(); del self.table['k']"
    handle = "if 'k' not in self.table: self.table['k'] = asyncio.create_task(self.load())\n"
    assert kinds(project, True, handle + "await asyncio.shield(self.table['k'])", more, ["--predict"]) == []


@pytest.mark.parametrize(
    ("handle", "advice"),
    [
        ("old = list(self.items); GAP; self.items[:] = old", "Read the value after the await"),
        ("self.items.append(2); await work(list(self.items)); self.items.clear()", "reset it before the await"),
        ("if self.count < 1: await work(); self.count += 1", "would still let both do the awaited work"),
        ("if self.items: await work(); self.items.pop()", "Check again after the await"),
    ],
)
def test_the_advice_fits_the_shape(project, handle, advice):
    assert kinds(project, True, handle)
    assert advice in " ".join(project.awaitsan("report", "out.jsonl").stdout.split())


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


@pytest.mark.parametrize(("given", "expected"), [("", []), ("table", [LOST]), ("str(table)", [LOST])])
@pytest.mark.parametrize("store", ["table['k'] = 0", "table.clear()", "self.wipe(table)"])
@pytest.mark.parametrize("call", ["self.note(self.table)", "self.relay(self.table)"])
def test_a_container_that_goes_to_the_call_that_resets_it_is_reported_only_if_that_call_does_so(
    project, call, store, given, expected
):
    more = f"async def note(self, table): await work({given}); {store}\n"
    more += "async def relay(self, table): await self.note(table)\ndef wipe(self, table): table.clear()"
    handle = f"if self.items: self.items.pop(); await {call}\nelse: self.table['k'] = 1"
    assert kinds(project, True, handle, more) == expected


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


@pytest.mark.parametrize(
    ("sent", "moved", "expected"),
    [
        ("len(self.items)", "self.items", []),
        ("len(self.items)", "list(self.items)", []),
        ("len(self.items)", "[0]", [LOST]),
        ("list(self.items)", "self.items", [LOST]),
    ],
)
def test_items_that_were_only_counted_may_be_moved_to_another_container(project, sent, moved, expected):
    assert kinds(project, True, RESET.format(f"await work({sent}); self.others.extend({moved})")) == expected


@pytest.mark.parametrize(("key", "expected"), [("'old'", [LOST]), ("'new'", [])])
@pytest.mark.parametrize("keep", ["kept['old'] = [self.count]", "kept.setdefault('old', []).append(self.count)"])
def test_a_local_container_holds_a_read_only_under_its_own_key(project, keep, key, expected):
    assert kinds(project, True, f"kept = {{'new': [5]}}; {keep}; GAP; self.count = kept[{key}][0] + 1") == expected


POST = "@contextlib.asynccontextmanager\nasync def post(self, *body): yield await work()"


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("async with self.post(self.items): pass", [LOST]),
        ("size = len(self.items); print(size)\n    async with [self.post(), self.post()][size]: pass", []),
        ("if not self.items: return\n    async with self.post(self.items): pass", [CHECKED]),  # as in baselines
    ],
)
def test_what_is_given_to_a_block_is_reported(project, report, expected):
    assert kinds(project, True, RESET.format(report), POST) == expected


@pytest.mark.parametrize(
    "report", ["print(items); await work()", "async def send(): await work(items)\n    await send()"]
)
def test_a_container_may_be_reported_in_any_way_by_the_call_that_resets_it(project, report):
    more = f"async def flush(self, items):\n    {report}\n    items.clear()"
    handle = "if self.members: self.members.pop(); await self.flush(self.items)\nelse: self.items.append(2)"
    assert kinds(project, True, handle, more) == [LOST]
