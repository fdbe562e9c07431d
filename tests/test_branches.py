"""What a branch does counts only if it runs, and what it leaves behind tells which one ran."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds


@is_racy_or_not
@pytest.mark.parametrize(
    "again",
    [
        "if RUNS: count = self.count",
        "count = self.count if RUNS else count",
        "for _ in range(RUNS): count = self.count",
        "try: 1 / (1 - RUNS)\nexcept ZeroDivisionError: count = self.count",
        "if RUNS:\n    if self.count != count: return",
    ],
)
def test_a_second_look_excuses_a_write_only_if_it_runs(project, again, is_racy):
    handle = f"count = self.count; GAP\n{again.replace('RUNS', str(int(not is_racy)))}\nself.count = count + 1"
    assert kinds(project, True, handle) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "lookup",
    [
        "if 'k' in self.table: found = self.table['k']",
        "if 'k' not in self.table: pass\nelse: found = self.table['k']",
        "if not self.items: found = 1\nelif 'k' in self.table: found = self.table['k']",
    ],
)
def test_a_local_that_is_still_none_stands_for_the_test_that_left_it_so(project, lookup, is_racy):
    handle = f"found = None\n{lookup}\nif found is None: GAP; self.table['k'] = object()"
    assert kinds(project, is_racy, handle) == [CHECKED] * is_racy


def test_a_local_that_was_given_a_value_since_does_not(project):
    handle = "found = None; found = object()\nif 'k' in self.table: found = self\nif found: GAP; self.table['k'] = 1"
    assert kinds(project, True, handle) == []


@is_racy_or_not
def test_so_it_does_for_a_caller(project, is_racy):
    more = "def find(self):\n    found = None\n    if 'k' in self.table: found = 1\n    return found"
    assert kinds(project, is_racy, "if not self.find(): GAP; self.table['k'] = [1]", more) == [CHECKED] * is_racy


@pytest.mark.parametrize("otherwise", ["else", "if link is None"])
def test_a_local_that_is_set_either_way_stands_for_no_test(project, otherwise):
    handle = f"link = None\nif self.others: link = self.others.pop()\n{otherwise}: link = object()\n"
    assert kinds(project, True, handle + "GAP\nif link: self.others.append(link)") == []


@pytest.mark.parametrize(
    "handle",
    [
        "old = self.count\nif old < 9:\n    try: GAP\n    except OSError: old = self.count\n    self.count = old + 1",
        "self.items.append(2)\nif self.items: await work(self.items); str(len(self.items)); self.items.clear()",
    ],
)
def test_a_finding_keeps_its_kind_where_a_later_rule_fits_too(project, handle):
    assert kinds(project, True, handle) == [CHECKED]


@is_racy_or_not
@pytest.mark.parametrize("test", ["self.link is not None", "self.table.get('k') is not None"])
def test_to_find_that_a_value_is_not_none_says_no_more_about_it(project, test, is_racy):
    place = "self.link" if "link" in test else "self.table['k']"
    handle = f"self.table.setdefault('k', 0); old = {place}; GAP\nif {test}: {place} = old + 1"
    assert kinds(project, is_racy, handle, "link = 0") == [LOST] * is_racy


@pytest.mark.parametrize(
    ("awaited", "new", "expected"),
    [
        ("self.link.close()", "self.Link()", [CHECKED]),
        ("asyncio.wait_for(link.close(), 9)", "self.Link()", [CHECKED]),
        ("self.link.close()", "self.items", []),
        ("self.link.close()", "None", []),
        ("work(self.link)", "self.Link()", []),
    ],
)
def test_two_tasks_that_wait_for_one_object_to_end_may_each_start_another(project, awaited, new, expected):
    more = "class Link:\n    async def close(self): await asyncio.sleep(0.01)\nlink = Link()"
    assert kinds(project, True, f"if link := self.link: await {awaited}\nself.link = {new}", more) == expected


@pytest.mark.parametrize(
    ("drawing", "expected"),
    [("self.count += 1; mine = self.count; GAP", []), ("mine = self.count; GAP; self.count = mine + 1", [LOST])],
)
def test_a_branch_on_a_reply_is_no_check_of_the_counter_that_numbered_the_request(project, drawing, expected):
    more = f"async def ask(self): {drawing}; return [mine]"
    assert kinds(project, True, "if await self.ask(): await self.ask()", more) == expected


@pytest.mark.parametrize(("leave", "expected"), [("raise", []), ("self.others.append(0); return", [CHECKED])])
def test_to_pass_an_error_on_makes_no_check_of_the_branch_around_it(project, leave, expected):
    handle = f"""
if len(self.members) > 9: pass
else:
    try: GAP
    except OSError: {leave}
self.members.add(object())
"""
    assert kinds(project, True, handle) == expected


@pytest.mark.parametrize(
    ("test", "wait", "expected"),
    [
        ("self.link is None or self.link is not me", "self.lock.acquire()", []),
        ("self.link is not me", "self.take_lock()", []),
        ("self.link is not me", "self.slow_lock()", [CHECKED]),
        ("self.link is not None", "self.lock.acquire()", [CHECKED]),
    ],
)
def test_the_owner_of_a_lock_may_change_while_a_task_acquires_it(project, test, wait, expected):
    more = """
        lock = asyncio.Lock()
        async def slow_lock(self): await work()
        async def take_lock(self): await self.lock.acquire()
    """
    handle = f"""
me = asyncio.current_task()
if self.items: self.items.pop(); await self.lock.acquire(); self.link = me; await work(); self.link = None
elif {test}: await {wait}; self.link = me
if self.lock.locked(): self.lock.release()
"""
    assert kinds(project, True, handle, more) == expected


@pytest.mark.parametrize(("test", "expected"), [("not room", []), ("True", [CHECKED])])
def test_to_find_a_container_empty_checks_each_of_its_keys_again(project, test, expected):
    handle = f"""
room = self.table.setdefault("room", {{}})
if self.items:
    self.items.pop()
    if "k" not in room:
        GAP
        if {test}: del self.table["room"]
else: room["k"] = 1; room.pop("k")
"""
    assert kinds(project, True, handle) == expected


CONDITION = """
    free, changed = 1, asyncio.Condition()

    def has_room(self):
        return self.free > 0

    async def give_back(self):
        await work()
        async with self.changed:
            self.free += 1
            self.changed.notify_all()
"""


@is_racy_or_not
@pytest.mark.parametrize(
    "wait",
    [
        "await self.changed.wait_for(lambda: self.free > 0)",
        "await self.changed.wait_for(self.has_room)",
        "room = await self.changed.wait_for(lambda: self.free)",
        "await self.changed.wait_for(predicate=self.has_room)",
    ],
)
def test_the_predicate_of_a_condition_is_a_check(project, wait, is_racy):
    handle = f"async with self.changed:\n    {wait}\nGAP\nself.free -= 1\nawait self.give_back()"
    assert kinds(project, is_racy, handle, CONDITION) == [CHECKED] * is_racy


@is_racy_or_not
def test_the_predicate_of_a_condition_checks_again(project, is_racy):
    wait = "wait()" if is_racy else "wait_for(lambda: self.free > 0)"
    more = f"""{CONDITION}
    async def use(self):
        async with self.changed:
            if not self.free: await self.changed.{wait}
            self.free -= 1
        await self.give_back()
    """
    assert kinds(project, True, "await asyncio.gather(self.use(), self.use())", more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("options", [[], ["--predict"]])
@pytest.mark.parametrize(
    "wait", ["await self.changed.wait_for(lambda: ROOM)", "while not (ROOM): await self.changed.wait()"]
)
def test_only_the_last_look_for_room_counts(project, wait, options, is_racy):
    more = f"""
    changed = asyncio.Condition()

    async def use(self, rounds):
        async with self.changed:
            {wait.replace("ROOM", "self.others or len(self.members) < 3")}
            link = self.others.pop() if self.others else object()
        GAP
        self.members.add(link)
        for _ in range(rounds): await work()
        async with self.changed:
            self.members.remove(link)
            self.others.append(link)
            self.changed.notify()
    """
    found = kinds(project, is_racy, "await asyncio.gather(self.use(1), self.use(9))", more, options)
    assert set(found) == ({CHECKED} if is_racy else set())


def test_what_another_wait_for_has_run_before_it_waited_is_no_check(project):
    more = "async def wait_for(self, start): await start()"
    assert kinds(project, True, "await self.wait_for(lambda: work(self.count)); self.count += 1", more) == []


def test_what_another_wait_for_returns_is_no_check(project):
    more = "async def wait_for(self, key): return self.count"
    assert kinds(project, True, "key = 1; seen = await self.wait_for(key); GAP; self.count += 1", more) == []


@is_racy_or_not
@pytest.mark.parametrize(("table", "take"), [("members", ".add(port)"), ("table", "[port] = object()")])
@pytest.mark.parametrize(
    "search",
    [
        "port = 1\nwhile port in TABLE: port += 1",
        "for port in range(9):\n    if port not in TABLE: break",
        "for port in range(9):\n    if port not in TABLE: break\nelse: return",
        "port = 0\nwhile True:\n    port += 1\n    if port not in TABLE: break",
    ],
)
def test_a_search_for_a_free_key_governs_what_follows(project, search, table, take, is_racy):
    handle = f"{search}\nGAP\nTABLE{take}".replace("TABLE", f"self.{table}")
    assert kinds(project, is_racy, handle) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "wait",
    [
        "while self.count: await asyncio.sleep(0)",
        "async with self.changed: await self.changed.wait_for(lambda: not self.count)",
    ],
)
def test_two_tasks_that_wait_for_a_flag_may_not_both_take_it(project, wait, is_racy):
    handle = f"{wait}\nGAP\nself.count = 1\nawait work()\nself.count = 0\n"
    handle += "async with self.changed: self.changed.notify()"
    assert kinds(project, is_racy, handle, CONDITION) == [CHECKED] * is_racy


def test_two_loops_that_poll_for_a_key_may_both_add_it(project):
    assert (
        kinds(project, True, "while 2 not in self.members:\n    await work(self.link)\n    self.members.add(2)") == []
    )


@pytest.mark.parametrize("pause", ["if await self.is_refused(): self.count = 1", "await self.ask()"])
def test_two_tasks_that_wait_for_a_flag_may_both_set_it_on_other_grounds(project, pause):
    more = "async def is_refused(self): await work(); return True\n"
    more += "async def ask(self):\n    if await self.is_refused(): self.count = 1"
    assert kinds(project, True, f"while self.count: await asyncio.sleep(0)\n{pause}", more) == []


@is_racy_or_not
def test_a_pool_takes_back_what_it_counted_in_under_an_elif(project, is_racy):
    steps = ["await work()", "self.count += 1"]
    handle = "if self.others: link = self.others.pop()\n"
    handle += f"elif self.count < 2: {'; '.join(steps if is_racy else reversed(steps))}; link = object()\n"
    handle += "else: raise RuntimeError\nself.others.append(link)"
    assert set(kinds(project, True, handle)) == ({CHECKED} if is_racy else set())


@is_racy_or_not
def test_a_call_that_failed_has_left_nothing_in_its_client(project, is_racy):
    more = """
        class Client:
            async def send(self, count):
                await work()
                raise LookupError
            async def fetch(self, *_):
                await work()
                return 7
        client = Client()
    """
    note = "await self.client.fetch(self.count)\n    " * is_racy
    handle = f"try:\n    {note}await self.client.send(self.count)\n"
    handle += "except LookupError:\n    self.count = await self.client.fetch()"
    assert kinds(project, True, handle, more) == [LOST] * is_racy


@is_racy_or_not
def test_a_helper_may_note_a_failure(project, is_racy):
    more = """
        async def fail(self):
            await work()
            raise ValueError
        def give_up(self):
            self.count = 1
    """
    handle = "if not self.count:\n    try: await self.fail()\n    except ValueError:\n"
    handle += f"        if self.items: self.items.pop(); {'self.give_up()' if is_racy else 'self.count = 1'}\n"
    handle += "        else: self.give_up()"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    "tests",
    [
        "if self.count < 9:\n    self.count += 1\n    if not self.others:",
        "if len(self.others) < 1:\n  if self.count < 9:\n        self.count += 1",
    ],
)
@is_racy_or_not
def test_a_count_of_something_else_reserves_nothing(project, tests, is_racy):
    assert kinds(project, is_racy, f"{tests}\n        GAP\n        self.others.append(1)") == [CHECKED] * is_racy


GUARDS = """
    def check_quota(self):
        if self.count >= 1:
            raise PermissionError
    async def ensure_room(self):
        if len(self.others) > 0:
            raise PermissionError
    def require_open(self):
        if self.link:
            raise PermissionError
"""


@pytest.mark.parametrize(
    ("handle", "expected"),
    [
        ("self.check_quota(); GAP; self.count += 1", [CHECKED]),
        ("await self.ensure_room(); GAP; self.others.append(1)", [CHECKED]),
        ("self.check_quota(); self.count += 1; GAP; self.count -= 1", []),
        ("self.check_quota(); GAP; self.check_quota(); self.count += 1", []),
        ("self.require_open(); GAP; self.link = object()", []),
    ],
)
def test_a_helper_may_test_a_limit_and_raise(project, handle, expected):
    assert kinds(project, True, handle, GUARDS) == expected


@is_racy_or_not
@pytest.mark.parametrize("test", ["1 in self.NEXT[self.count]", "1 in self.NEXT.get(self.count)"])
def test_a_branch_on_a_constant_table_is_one_on_its_key(project, test, is_racy):
    more = "NEXT = {0: {1}, 1: set()}"
    assert kinds(project, is_racy, f"if {test}: GAP; self.count = 1; await work()", more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "setter",
    [
        "if count == self.count: return\n    self.count = count",
        "if self.count != count: self.count = count",
        "if self.count is not count: old = self.count; self.count = count; str(old)",
    ],
)
def test_a_setter_that_skips_an_equal_value_checks_nothing(project, setter, is_racy):
    handle = "self.others.append(0); count = self.count + len(self.others); GAP; self.set_count(count)"
    assert kinds(project, is_racy, handle, f"def set_count(self, count):\n    {setter}") == [LOST] * is_racy


def test_a_task_may_put_its_own_value_back_if_it_is_gone(project):
    handle = "mine = self.others.append(0) or len(self.others); self.count = mine; GAP\n"
    assert kinds(project, True, handle + "if self.count != mine: self.count = mine") == []


@is_racy_or_not
@pytest.mark.parametrize("count", ["self.count += 1", "self.count = self.count + 1"])
def test_a_waiter_may_count_itself_in_either_way(project, count, is_racy):
    assert kinds(project, is_racy, f"if self.count < 1: GAP\n{count}") == [CHECKED] * is_racy


@pytest.mark.parametrize(("owner", "found"), [("self._log", []), ("self.logger", []), ("self.catalog", [CHECKED])])
def test_to_log_twice_repeats_no_work(project, owner, found):
    more = "_log = logger = catalog = __import__('logging').getLogger()"
    handle = f"if not self.count: await asyncio.sleep(0); {owner}.info('ready'); self.count = 1"
    assert kinds(project, True, handle, more) == found


@pytest.mark.parametrize(
    ("other", "found"), [("mine", []), ("0", ["clobbered-write"]), ("self.items", ["clobbered-write"])]
)
def test_a_test_for_one_of_several_values_compares_with_each(project, other, found):
    handle = f"mine = self.link = object(); GAP\nif self.link in (None, {other}): pass"
    assert kinds(project, True, handle) == found


def test_a_log_that_is_awaited_is_work(project):
    more = "log = property(lambda self: self)\nasync def info(self): GAP"
    assert kinds(project, True, "if not self.count: await self.log.info(); self.count = 1", more) == [CHECKED]


@pytest.mark.parametrize(
    ("use", "found"),
    [
        ("try: self.link.upper()\n    except AttributeError: pass", []),
        ("with contextlib.suppress(AttributeError): self.link.upper()", []),
        ("try: self.link.upper()\n    except KeyError: pass", [CHECKED]),
    ],
)
def test_a_handler_may_allow_for_a_none(project, use, found):
    handle = f"if not self.items: self.link = None\nelif self.link:\n    self.items.pop(); GAP\n    {use}"
    assert kinds(project, True, handle, "link = 'open'") == found


@pytest.mark.parametrize(
    ("wait", "rest", "expected"),
    [("asyncio.sleep(0)", "", []), ("work()", "", [CHECKED]), ("asyncio.sleep(0)", "else: return", [CHECKED])],
)
def test_a_wait_may_be_followed_by_an_elif_that_leaves(project, wait, rest, expected):
    handle = f"""
if not self.items: self.link = "running"; return
self.items.pop(); self.link = "starting"
if self.link == "starting": await {wait}
elif self.link == "stopped": {"pass" if rest else "return"}
{rest}
self.link = "stopping"
"""
    assert kinds(project, True, handle) == expected


CLOSING = """
link = True

def lost(self): self.link = False

async def read(self):
    try: assert self.link
    finally: self.lost()

async def abort(self):
    try: pass
    finally:
        if self.link: self.lost(); await work()

async def mark(self): self.lost()

async def close(self):
    if self.link:
        {}
        self.link = False
"""


@pytest.mark.parametrize(
    ("closing", "rival", "expected"),
    [
        ("await work()", "asyncio.get_running_loop().call_soon(self.lost)", []),
        ("await work()", "asyncio.ensure_future(self.read())", []),
        ("await work(); self.count = 0", "asyncio.ensure_future(self.read())", []),
        ("await work(); await work()", "asyncio.ensure_future(self.read())", [CHECKED]),
        ("await work()", "asyncio.ensure_future(self.abort())", [CHECKED]),
        ("await work()", "asyncio.ensure_future(self.mark())", [CHECKED]),
        ("await asyncio.gather(asyncio.sleep(0))", "asyncio.ensure_future(self.mark())", []),
    ],
)
def test_a_close_may_store_the_constant_that_its_connection_always_leaves(project, closing, rival, expected):
    handle = f"if self.items: self.items.pop(); {rival}; await self.close()"
    assert kinds(project, True, handle, CLOSING.format(closing)) == expected
