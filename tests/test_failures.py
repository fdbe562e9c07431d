"""An error is laid to the write of another actor that it rests on."""

import pytest
from handlers import is_racy_or_not, kinds

FAILED = "failed-use"


def story(project):
    rows = project.awaitsan("report", "out.jsonl").stdout.split("\n\n")[1]
    return [row.split()[1] for row in rows.splitlines()]


@is_racy_or_not
@pytest.mark.parametrize("container", ["list", "__import__('collections').deque"])
@pytest.mark.parametrize(
    "removal",
    [
        "self.others.remove(self)",
        "self.others.pop()",
        "del self.others[-1]",
        "self.others.clear()",
        "self.others.pop(); self.others.pop(); self.others.append(3)",
    ],
)
def test_a_member_may_be_gone_from_a_sequence(project, container, removal, is_racy):
    more = f"def fill(self): self.others = {container}([1, 2, self])"
    handle = f"if self.items: self.items.pop(); self.fill(); GAP; self.others.remove(self)\nelse: {removal}"
    if not is_racy:
        handle = handle.replace("else: ", "else: self.fill(); ")
    assert kinds(project, is_racy, handle, more) == [FAILED] * is_racy


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ("self.others.remove(7)", "self.others.remove(1)"),  # it was never there
        ("self.others.remove(2); self.others.remove(2)", "self.others.remove(1)"),
        ("self.others.remove(1); self.others.remove(1)", "self.others.remove(1); self.others.append(1)"),
        ("self.others.remove(int('x'))", "self.others.clear()"),
        ("with contextlib.suppress(ValueError): self.others.remove(1)", "self.others.remove(1)"),
    ],
)
def test_a_removal_is_not_blamed_for_another_error(project, mine, theirs):
    handle = f"if self.items:\n    self.items.pop(); self.others = [1, 2]; GAP\n    {mine}\nelse: {theirs}"
    assert kinds(project, True, handle) == []


@pytest.mark.parametrize(
    ("name", "empty", "add", "take"),
    [
        ("others", "[]", "self.others.append(1)", "self.others.remove(1)"),
        ("members", "set()", "self.members.add(2)", "self.members.remove(2)"),
        ("table", "{}", "self.table['k'] = 1", "del self.table['k']"),
    ],
)
@pytest.mark.parametrize("has_added", [True, False])
def test_the_container_that_a_task_filled_may_be_replaced(project, name, empty, add, take, has_added):
    handle = f"if self.items: self.items.pop(); {add if has_added else 'pass'}; GAP; {take}\n"
    assert kinds(project, True, handle + f"else: self.{name} = {empty}") == [FAILED] * has_added


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        ("pass", "self.link = None; self.link = None; self.link = None", [FAILED]),
        ("self.link = None", "self.link = None", []),
    ],
)
def test_the_first_store_of_none_is_to_blame(project, mine, theirs, expected):
    handle = f"if self.items: self.items.pop(); {mine}; GAP; self.link.upper()\nelse: {theirs}"
    assert kinds(project, True, handle, "link = 'open'") == expected


REPLIES = """
    import asyncio, socket, threading, uvloop

    def settle(reply, value):
        {guard}reply.set_result(value)

    class Client(asyncio.Protocol):
        def data_received(self, data):
            settle(self.reply, data)

    async def by_protocol(loop, reply):
        near, far = socket.socketpair()
        _, client = await loop.create_connection(Client, sock=near)
        client.reply = reply
        return lambda: far.send(b"late")

    async def by_reader(loop, reply):
        near, far = socket.socketpair()
        loop.add_reader(near, lambda: settle(reply, near.recv(9)))
        return lambda: far.send(b"late")

    async def by_thread(loop, reply):
        return threading.Thread(target=lambda: loop.call_soon_threadsafe(settle, reply, 1)).start

    async def by_its_own_method(loop, reply):
        def answer():
            loop.call_soon_threadsafe({callback}, 1)
        return threading.Thread(target=answer).start

    async def wait(reply):
        await reply

    async def main():
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        answer = await {way}(loop, reply)
        try:
            {giving_up}
        except TimeoutError:
            pass
        answer()
        await asyncio.sleep(0.2)

    {runner}.run(main())
"""
TIMEOUT = "await asyncio.wait_for(reply, 0.01)"
CANCELLED = "waiter = asyncio.create_task(wait(reply)); await asyncio.sleep(0); waiter.cancel()"


@is_racy_or_not
@pytest.mark.parametrize("way", ["by_protocol", "by_reader", "by_thread", "by_its_own_method"])
@pytest.mark.parametrize(("runner", "giving_up"), [("asyncio", TIMEOUT), ("uvloop", TIMEOUT), ("asyncio", CANCELLED)])
def test_a_reply_may_come_after_its_caller_gave_up(project, runner, giving_up, way, is_racy):
    guard, callback = ("", "reply.set_result") if is_racy else ("if not reply.done(): ", "settle, reply")
    project.watch(REPLIES.format(way=way, runner=runner, giving_up=giving_up, guard=guard, callback=callback))
    found = [(finding["kind"], finding["error"], finding["other"] is None) for finding in project.findings()]
    assert found == [(FAILED, "InvalidStateError", giving_up == TIMEOUT)] * is_racy


@pytest.mark.parametrize(
    ("future", "answer", "expected"),
    [
        ("asyncio.Future", "loop.call_soon(self.link.set_result, 1)", [FAILED]),
        ("asyncio.Future", "assert self.link.cancel()", [FAILED]),
        ("asyncio.Future", "loop.call_soon(id, self.link.set_result)", []),
        ("asyncio.Future", "loop.call_soon(self.link.set_result, 1).cancel()", []),
        ("self.Lenient", "loop.call_soon(self.link.set_result, 1)", []),
        ("asyncio.new_event_loop().create_future", "loop.call_soon(int); loop.call_soon(self.link.set_result, 1)", []),
    ],
)
def test_a_callback_is_foreseen_to_fail_only_if_it_must(project, future, answer, expected):
    more = "class Lenient(asyncio.Future):\n    def set_result(self, value): pass"
    start = f"self.items.pop(); self.link = {future}(); loop = self.link.get_loop()"
    assert kinds(project, True, f"if self.items: {start}; GAP; {answer}\nelse: self.link.cancel()", more) == expected


def test_a_timeout_of_its_own_is_no_rival(project):
    handle = (
        "reply = asyncio.Future()\ntry: await asyncio.wait_for(reply, 0.01)\nexcept TimeoutError: reply.set_result(1)"
    )
    assert kinds(project, True, handle) == []


@pytest.mark.parametrize(("ending", "expected"), [("finally: pass", [FAILED]), ("except Exception: pass", [])])
def test_a_protocol_may_catch_an_error_that_rests_on_an_earlier_change(project, ending, expected):
    more = f"""
        class Reader(asyncio.Protocol):
            def data_received(self, data):
                try: self.table.pop(data)
                {ending}
    """
    handle = """
if self.items:
    self.items.pop()
    near, far = __import__("socket").socketpair()
    _, reader = await asyncio.get_running_loop().create_connection(self.Reader, sock=near)
    reader.table = {b"k": 1}
    del reader.table[b"k"]
    far.send(b"k")
    await asyncio.sleep(0.1)
"""
    assert kinds(project, True, handle, more) == expected


def test_a_flag_that_is_set_to_none_again_may_be_trusted_too_early(project):
    more = "error = None\nasync def connect(self): self.error = None; await work(); self.link = 'open'"
    handle = """
if self.items:
    self.items.pop(); self.error = None; await self.connect()
elif self.error is None: return self.link.upper()
"""
    assert kinds(project, True, handle, more) == [FAILED]


@is_racy_or_not
@pytest.mark.parametrize(
    "use", ["self.table[KEY]", "del self.table[KEY]", "self.table.pop(KEY)", "self.table.get(KEY).real"]
)
@pytest.mark.parametrize("removal", ["self.table.clear()", "del self.table[KEY]"])
def test_a_key_may_compare_in_a_way_of_its_own(project, removal, use, is_racy):
    more = """
        class Key:
            def __hash__(self): return 1
            def __eq__(self, other): return self is other
        key = Key()
    """
    fill = "self.table.update([(KEY, 1), (2, 2)])"
    handle = f"if self.items: self.items.pop(); {fill}; GAP; {use}\nelse: {'pass' if is_racy else fill}; {removal}"
    assert kinds(project, is_racy, handle.replace("KEY", "self.key"), more) == [FAILED] * is_racy


@is_racy_or_not
def test_what_is_half_set_up_may_be_in_another_module(project, is_racy):
    project.write(
        "store.py",
        """
        class Store:
            link = None
            async def open(self): self.link = "open"
            def query(self): return self.link.upper()
    """,
    )
    handle = "if not self.count: self.count = 1; GAP; await self.store.open()\nreturn self.store.query()"
    assert kinds(project, is_racy, handle, "store = __import__('store').Store()") == [FAILED] * is_racy


READER = """
    async def read(self):
        await work()
        self.link = None

    def connect(self):
        self.link, self.reader = "open", asyncio.create_task(self.read())

    async def send(self):
        {wait}
        self.link.upper()
"""


@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        ("for _ in range(5): await work()", [FAILED]),
        ("pass", []),
        ("await self.reader", []),
        ("await asyncio.gather(self.reader)", []),
    ],
)
def test_a_task_in_the_background_is_a_rival_unless_it_is_awaited(project, wait, expected):
    handle = "if self.items: self.items.pop(); self.connect(); await self.send()"
    assert kinds(project, True, handle, READER.format(wait=wait)) == expected


@is_racy_or_not
def test_a_task_in_the_background_may_settle_a_future_first_and_is_named(project, is_racy):
    more = f"""
        async def expire(self): await work(); self.link.{"cancel" if is_racy else "done"}()
        async def reply(self): await asyncio.sleep(0.01); self.link.set_result(1)
    """
    start = "self.link = asyncio.Future(); asyncio.create_task(self.expire(), name='timer')"
    assert (
        kinds(project, True, f"if self.items: self.items.pop(); {start}; await self.reply()", more)
        == [FAILED] * is_racy
    )
    assert [finding["other"]["task"]["name"] for finding in project.findings()] == ["timer"] * is_racy


def test_a_child_that_ended_before_the_call_is_no_rival_of_it(project):
    handle = "if self.items: self.items.pop(); self.connect(); await asyncio.wait([self.reader]); await self.send()"
    assert kinds(project, True, handle, READER.format(wait="await work()")) == []


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("GAP; self.link.upper()", ["begins", "writes", "fails"]),
        ("GAP; await self.send()", ["writes", "begins", "fails"]),
        ("GAP; self.shout()", ["begins", "writes", "fails"]),
        ("GAP; link = self.link; link.upper()", ["writes", "reads", "fails"]),
    ],
)
def test_the_story_is_told_in_the_order_that_it_happened(project, use, expected):
    more = "link = 'open'\nasync def send(self): self.link.upper()\ndef shout(self): self.link.upper()"
    assert kinds(project, True, f"if self.items: self.items.pop(); {use}\nelse: self.link = None", more) == [FAILED]
    assert story(project) == expected


@is_racy_or_not
def test_the_second_user_of_a_count_trusts_the_first_to_have_set_up(project, is_racy):
    handle = "self.count += 1\nif self.count == 1: GAP; self.link = 'open'\nself.link.upper()"
    assert kinds(project, is_racy, handle) == [FAILED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    ("begin", "fill"),
    [
        ("self.link = {}", "self.link[0] = 1"),
        ("self.link = {}", "self.link.update(await work() or {0: 1})"),
        ("self.link = []", "self.link.extend([1])"),
        ("self.link = {}", "self.link.setdefault(0, 1)"),
        ("self.link.clear()", "self.link[0] = 1"),
    ],
)
def test_a_container_may_be_empty_until_its_task_has_filled_it(project, begin, fill, is_racy):
    steps = (
        f"{begin}; await work(); {fill}" if is_racy else f"await work(); {begin}; {fill.replace('await work()', '0')}"
    )
    handle = f"if self.items: self.items.pop(); {steps}\nself.link[0]"
    assert kinds(project, True, handle, "link = {0: 0}") == [FAILED] * is_racy


@pytest.mark.parametrize(
    ("steps", "use"),
    [
        ("self.link = {}; self.link[0] = 1; await work()", "self.link[1]"),
        ("self.link = {}; await work(); self.table[0] = 1", "self.link[0]"),
        ("self.link = {1: 1}; await work(); self.link[0] = 1", "self.link[1] + ''"),
        ("self.link = {}; await work(); self.link[0] = 1", "self.link.keys(); self.table[0]"),
    ],
)
def test_an_error_that_the_filling_would_not_have_prevented_is_no_race(project, steps, use):
    assert kinds(project, True, f"if self.items: self.items.pop(); {steps}\nelse: {use}") == []


def test_what_a_task_has_set_by_name_is_not_still_to_be_set(project):
    more = """
        async def take(self): del self.table["k"]
        async def use(self): await asyncio.create_task(self.take()); self.table["k"]
    """
    handle = """
if self.items:
    self.items.pop()
    for name in ["table"]: setattr(self, name, {"k": 1})
    await asyncio.create_task(self.use())
"""
    assert kinds(project, True, handle, more) == []


@is_racy_or_not
@pytest.mark.parametrize("mapping", ["UserDict({'k': 1})", "ChainMap({'k': 1})", "defaultdict(None, k=1)"])
def test_a_key_may_be_gone_from_any_mapping(project, mapping, is_racy):
    handle = "if self.items: self.items.pop(); GAP; self.link['k']\nelse: del self.link['k']"
    assert kinds(project, is_racy, handle, f"link = __import__('collections').{mapping}") == [FAILED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("group", ["asyncio.TaskGroup()", "__import__('anyio').create_task_group()"])
def test_a_task_group_may_wrap_the_error(project, group, is_racy):
    handle = f"if self.items:\n    self.items.pop()\n    async with {group}: GAP; self.link.upper()\n"
    assert kinds(project, is_racy, handle + "else: self.link = None", "link = 'open'") == [FAILED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("state", ["{0: False, 1: None}", "{0: False}", "[False, None]"])
def test_a_flag_and_its_value_may_be_items_of_one_container(project, state, is_racy):
    handle = "if not self.state[0]:\n    self.state[0] = True; GAP; self.state[1] = 'link'\nself.state[1].upper()"
    assert kinds(project, is_racy, handle, f"state = {state}") == [FAILED] * is_racy


def test_an_item_that_nobody_is_about_to_store_is_not_half_set_up(project):
    handle = "if not self.state[0]:\n    self.state[0] = True; GAP; self.state[1] = 'link'\nelse: self.state[2]"
    assert kinds(project, True, handle, "state = {0: False}") == []


@pytest.mark.parametrize(
    ("removals", "mine", "expected", "forgotten"),
    [(16, 0, [FAILED], 0), (900, 899, [FAILED], 0), (17, 0, [], 1), (900, 999, [], 0)],
)
@pytest.mark.parametrize("removal", ["self.others.pop(0)", "del self.others[0]", "self.others.remove(n)"])
def test_later_removals_hide_an_earlier_one_only_with_a_remark(project, removal, removals, mine, expected, forgotten):
    handle = f"if self.items: self.items.pop(); self.others = list(range(1000)); GAP; self.others.remove({mine})\n"
    assert kinds(project, True, handle + f"else:\n    for n in range({removals}): {removal}") == expected
    assert project.records("summary")[-1]["forgotten"] == forgotten


def test_a_tasks_error_is_not_blamed_on_the_scheduler_that_it_passes(project):
    source = """
        import trio

        class State:
            key = 0

        state = State()

        async def fail():
            key = state.key
            await trio.sleep(0)
            {}[key]

        async def main():
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(fail)
            except* KeyError:
                state.key = 1

        trio.run(main)
    """
    project.watch(source, "--include", "trio")
    assert project.findings() == []


@is_racy_or_not
def test_what_was_set_up_before_the_await_is_not_half_set_up(project, is_racy):
    steps = ["await work()", "self.table = {0: 0}"]
    handle = "if not self.count:\n    self.count = 1\n    " + "\n    ".join(steps if is_racy else reversed(steps))
    assert kinds(project, True, handle + f"\nelse: self.table[{0 if is_racy else 1}]") == [FAILED] * is_racy


@pytest.mark.parametrize(
    ("later", "expected"),
    [("self.table[0] = 1", [FAILED]), ("self.fill()", [FAILED])]
    + [(teardown, []) for teardown in ("self.table.clear()", "self.table = None", "del self.table[0]", "self.stop()")],
)
def test_a_teardown_that_is_still_to_come_supplies_nothing(project, later, expected):
    more = "def fill(self): self.table[0] = 1\ndef stop(self): self.table.clear()"
    handle = f"if not self.count: self.count = 1; GAP; {later}\nelse: self.table[0]"
    assert kinds(project, True, handle, more) == expected


@is_racy_or_not
def test_only_the_lookup_that_fails_is_blamed(project, is_racy):
    lookups = "self.other.get(0), self.table[0]" if is_racy else "self.table.get(0), self.other[0]"
    handle = f"if self.items: self.items.pop(); GAP; print({lookups})\nelse: self.table.pop(0)"
    more = "other = {}\ndef __setattr__(self, name, value): vars(self)[name] = {0: 0} if name == 'table' else value"
    assert kinds(project, True, handle, more) == [FAILED] * is_racy


@is_racy_or_not
def test_what_was_taken_out_before_an_object_was_sent_was_never_there(project, is_racy):
    steps = ["self.queue.put_nowait(row)", "del row['name']"]
    handle = "if self.items: self.items.pop(); row = await self.queue.get(); row['name']\n"
    handle += "else: row = {'name': 1}; " + "; ".join(steps if is_racy else reversed(steps))
    assert kinds(project, True, handle, "queue = asyncio.Queue()") == [FAILED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(("push", "top"), [("append(mine)", -1), ("insert(0, mine)", 0)])
def test_an_assert_finds_that_its_item_has_moved(project, push, top, is_racy):
    handle = f"mine = object(); self.others.{push}; GAP; assert self.others[{top}] is mine"
    assert kinds(project, is_racy, handle) == [FAILED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "start",
    [
        "async def fill(): await work(); self.table[0] = 1\n    task = asyncio.create_task(fill())\n    await task",
        "for n in (0, 1):\n        for _ in range(n): self.table[0] = 1\n        await work()",
    ],
)
def test_what_supplies_it_may_stand_on_an_earlier_line(project, start, is_racy):
    handle = f"if not self.count:\n    self.count = 1\n    {start}\nelse: self.table{'[0]' if is_racy else '.get(0)'}"
    assert kinds(project, True, handle) == [FAILED] * is_racy


@is_racy_or_not
def test_a_flag_may_outlast_what_it_stands_for(project, is_racy):
    more = "def __init__(self): self.items, self.link, self.count = [1], [], 1"
    handle = "if self.items: self.items.pop(); self.link = None; GAP; self.count = 0\n"
    assert kinds(project, is_racy, handle + "elif self.count: self.link.append(1)", more) == [FAILED] * is_racy


def test_to_call_a_method_is_shown_as_a_read(project):
    handle = "if self.items:\n    self.items.pop(); self.link.get_items()\n    GAP; self.link.get_items()\n"
    more = "def __init__(self): self.items, self.link = [1], self"
    assert kinds(project, True, handle + "else: self.link = None", more) == [FAILED]
    assert story(project)[0] == "reads"


@pytest.mark.parametrize(("table", "found"), [("{}", [FAILED]), ("{'k': 2}", [])])
def test_a_container_may_be_replaced_by_one_target_of_several(project, table, found):
    handle = "if self.items:\n    self.items.pop(); self.table['k'] = 1; GAP; self.table['k']\n"
    assert kinds(project, True, handle + f"else: self.table, self.others = {table}, []") == found


def test_such_a_target_may_store_the_none_that_was_there(project):
    assert kinds(project, True, "mine = self.link = self.table.get('k'); GAP; self.link.upper()") == []


@pytest.mark.parametrize(("value", "found"), [("None", [FAILED]), ("'new'", [])])
def test_a_callback_may_fail_on_what_a_property_gave_it(project, value, found):
    more = "link = 'open'\ncurrent = property(lambda self: self.link)\ndef ping(self): self.current.upper()"
    handle = (
        f"if self.items: self.items.pop(); asyncio.get_running_loop().call_soon(self.ping)\nelse: self.link = {value}"
    )
    assert kinds(project, True, handle, more) == found


@pytest.mark.parametrize("failure", ["assert self.count", "{}['k']"])
def test_the_error_of_a_shared_task_is_not_that_of_each_who_asks(project, failure):
    more = f"async def compute(self): {failure}"
    handle = "if self.items:\n    self.items.pop(); self.up = True; self.link = asyncio.create_task(self.compute())\n"
    handle += "    await asyncio.sleep(0.05); self.link = asyncio.Future()\n"
    handle += "elif self.up:\n    await asyncio.wait([self.link])\n"
    handle += "    with contextlib.suppress(Exception): self.link.result()\n    self.link.result()"
    assert kinds(project, True, handle, more) == []


def test_a_result_may_be_the_key_that_is_gone(project):
    handle = "if self.items: self.items.pop(); self.table.setdefault('k')\nelse: return self.table.pop('k')\n"
    handle += "task = asyncio.create_task(asyncio.sleep(0, 'k')); await task; self.table.pop(task.result())"
    assert kinds(project, True, handle) == [FAILED]


@is_racy_or_not
@pytest.mark.parametrize(
    ("change", "rival"),
    [
        ("self.prices[1] += 1", "del self.prices[1]"),
        ("self.prices[1] += 1", "self.prices.clear()"),
        ("self.prices[1] += 1", "self.prices.popitem()"),
        ("self.prices[1] += 1", "self.prices[1] = None"),
        ("self.rows[1] += 1", "self.rows.pop()"),
        ("self.rows[1] = 5", "del self.rows[0]"),
        ("self.due += 1", "self.due = None"),
        ("del self.due", "del self.due"),
        ("self.members.pop()", "self.members.discard(1)"),
        ("self.prices.popitem()", "self.prices.clear()"),
        ("LAST[0] += 1", "del LAST[0]"),
    ],
)
def test_a_write_may_need_what_another_task_has_taken(project, change, rival, is_racy):
    more = "prices, rows = {1: 1}, [1, 2]\nglobal LAST; LAST = {0: 0}"
    handle = f"if not self.items: {rival if is_racy else 'pass'}; return\nself.items.pop()\n"
    more += "\ndef __new__(cls): self = object.__new__(cls); self.due = 1; return self"
    assert kinds(project, True, f"{handle}await work()\n{change}", more) == [FAILED] * is_racy


def test_a_key_that_has_a_default_explains_no_error(project):
    handle = (
        "if not self.items: del self.hits[1]; return\nself.items.pop(); await work(); self.hits[1] += self.table[9]"
    )
    assert kinds(project, True, handle, "hits = __import__('collections').Counter([1])") == []


@is_racy_or_not
@pytest.mark.parametrize(
    "test", ["if self.count > 5: pass", "if 9 - self.count > 5: pass", "count = self.count\nif 0 < count < 5: pass"]
)
def test_a_test_may_fail_on_none(project, test, is_racy):
    handle = f"if not self.items: self.count = {None if is_racy else 1}; return\nself.items.pop(); await work()\n{test}"
    assert kinds(project, True, handle) == [FAILED] * is_racy


PICKS = [
    "min(self.items)",
    "max(self.items, key=abs)",
    "min(item for item in self.items)",
    "next(iter(self.items))",
    "random.choice(self.items)",
    "sum(self.items) / len(self.items)",
    "self.items.index(1)",
]


@is_racy_or_not
@pytest.mark.parametrize("is_in_helper", [True, False])
@pytest.mark.parametrize("pick", PICKS)
def test_a_pick_fails_on_a_container_that_another_task_has_emptied(project, pick, is_in_helper, is_racy):
    more = f"def pick(self): return {pick}"
    use = "self.pick()" if is_in_helper else pick
    handle = f"if self.members: self.members.pop(); GAP; await work({use})\nelse: self.items.pop()"
    assert kinds(project, is_racy, handle, more) == [FAILED] * is_racy
    assert ("has an item just before" in project.awaitsan("report", "out.jsonl").stdout) is is_racy


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ("min(self.items) / 0", "self.items.append(2); self.items.pop()"),
        ("min(self.others)", "self.items.clear()"),
        ("self.items.clear(); min(self.items)", "self.items.append(2); self.items.pop()"),
        ("min(self.items, default=0)", "self.items.clear()"),
        ("with contextlib.suppress(ValueError): min(self.items)", "self.items.clear()"),
        ("int(str(self.items))", "self.items.clear()"),
        ("1 / self.count", "self.count = 0"),
    ],
)
def test_a_pick_that_fails_for_another_reason_or_not_at_all_is_no_race(project, mine, theirs):
    assert kinds(project, True, f"if self.members:\n    self.members.pop(); GAP\n    {mine}\nelse: {theirs}") == []


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("check", ["'k' in self.table", "True"])
@pytest.mark.parametrize(
    "removal",
    [
        "try: del self.table['k']\nexcept self.GONE: pass",
        "try: del self.table['k']\nexcept (OSError, *self.MORE): pass",
        "with contextlib.suppress(*self.MORE): del self.table['k']",
    ],
)
def test_a_handler_may_name_the_error_through_an_alias(project, removal, check, is_named):
    more = f"GONE = {'KeyError' if is_named else 'EOFError'}, IOError\nMORE = GONE + (MemoryError,)"
    handle = f"self.table.update(k=1)\nawait work()\nif {check}:\n await work()\n " + removal.replace("\n", "\n ")
    assert len(kinds(project, True, handle, more)) == (not is_named)


OUTCOME = """
import asyncio

pages = []

async def work(queue):
    pages.append(await queue.get())
    queue.task_done()
    await asyncio.Event().wait()

async def {name}(queue):
    {start}
    {look}
    queue.put_nowait(1)
    await queue.join()
    assert len(pages) == 0

async def main():
    queue = asyncio.Queue()
    {start_earlier}
    await asyncio.gather({name}(queue), return_exceptions=True)

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("module", "name", "starts_it", "look", "found"),
    [
        ("crawler", "crawl", True, "", []),
        ("test_crawler", "test_crawl", False, "", []),
        ("test_crawler", "crawl", False, "", [FAILED]),
        ("crawler", "test_connection", False, "", [FAILED]),
        ("crawler", "crawl", True, "pages.clear()", [FAILED]),
        ("test_crawler", "test_crawl", False, "pages.clear()", [FAILED]),
    ],
)
def test_an_assertion_on_an_outcome_is_only_wrong(project, module, name, starts_it, look, found):
    start = "worker = asyncio.create_task(work(queue))"
    source = OUTCOME.format(name=name, look=look, start=start * starts_it, start_earlier=start * (not starts_it))
    project.write(f"{module}.py", source)
    project.watch(f"import {module}")
    assert [finding["kind"] for finding in project.findings()] == found


@is_racy_or_not
def test_a_helper_may_fail_on_a_list_that_its_caller_filled_and_another_replaced(project, is_racy):
    more = "def finish(self, ticket): self.others.remove(ticket)"
    handle = "if self.link: self.others = []; return\nself.link = 1; self.others.append(2); GAP; self.finish(2)"
    assert kinds(project, is_racy, handle, more) == [FAILED] * is_racy


def test_a_local_hides_an_alias_of_errors(project):
    handle = "GONE = OSError\nself.table.update([('k', 1)])\nGAP\ntry: del self.table['k']\nexcept GONE: pass"
    assert kinds(project, True, handle, "GONE = KeyError, IndexError") == [FAILED]


@pytest.mark.parametrize(("resume", "expected"), [("send(None)", [FAILED]), ("throw(TypeError('NoneType'))", [])])
def test_an_error_that_is_thrown_into_a_generator_arose_elsewhere(project, resume, expected):
    more = """
    def steps(self):
        while True:
            reply = yield (self.link or 0) if self.count else 0
            reply = self.link + 1

    async def start(self):
        self.count = 1; await work(); await work(); self.link = 5
    """
    handle = "if not self.items: return await self.start()\n"
    handle += f"self.items.pop(); await work(); steps = self.steps(); next(steps); steps.{resume}"
    assert kinds(project, True, handle, more) == expected
