"""A task goes on working on a value that it stored, before another task replaces it."""

import pytest
from handlers import is_racy_or_not, kinds

CLOBBERED = "clobbered-write"
MORE = """
    def keep(self): self.link = typing.cast(list, self.link)
    def fill(self, value): self.link = value
    def release(self): self.link = None
    def bump(self): self.count += 1
"""
MINE = "mine = self.others.append(0) or len(self.others)\n"


@is_racy_or_not
@pytest.mark.parametrize(
    "handle",
    [
        "self.count = mine; self.count += 1; GAP; str(self.count)",
        "self.count = 0\nfor _ in range(3 + mine): self.bump()\nGAP; str(self.count)",
        "self.count = mine; self.count = self.count + 1; GAP; str(self.count)",
        "self.link = [mine]; self.keep(); GAP; self.link.append(1)",
        "self.link = None; self.fill([mine]); GAP; self.link.append(1)",
        "self.link = [mine]; self.fill([*self.link]); GAP; self.link.append(1)",
        "self.link = None; self.link = [mine]; GAP; self.link.append(1)",  # at the address of the first
        "self.release(); self.link = [mine]; self.keep(); GAP; self.link.append(1)",
        "self.table['k'] = 0\nfor _ in range(3 + mine): self.table['k'] += 1\nGAP; str(self.table['k'])",
    ],
)
def test_it_stays_the_tasks_own_through_its_later_writes(project, handle, is_racy):
    assert kinds(project, is_racy, MINE + handle, MORE) == [CLOBBERED] * is_racy


@pytest.mark.parametrize(
    "handle",
    [
        "self.link = [mine]; self.release(); GAP; str(self.link)",
        "self.link = None; self.link = self.items; GAP; self.link.append(1)",
        "self.count = 0; self.bump(); GAP; str(self.count)",
        "if mine == 1: self.count = 0\nself.count += 1; GAP; self.count -= 1",
        "self.count = 0; self.count += mine; GAP\nif self.count > 9: return",
        "self.table[mine] = 0; self.table[mine] += mine; GAP; str(self.table[mine])",
    ],
)
def test_it_is_not_clobbered_once_given_up_or_by_an_equal_value_or_a_shared_count(project, handle):
    assert kinds(project, True, MINE + handle, MORE) == []


def test_nor_is_a_shared_count_predicted_to_be(project):
    handle = MINE + "if mine == 2: self.count = 0\nself.count += 1; GAP; str(self.count)"
    assert kinds(project, True, handle, options=["--predict"]) == []


def test_the_report_shows_no_value_beside_a_store_that_did_not_write_it(project):
    assert kinds(project, True, MINE + "self.count = mine; self.count += 40; GAP; str(self.count)") == [CLOBBERED]
    told = project.awaitsan("run", "app.py").stderr
    assert "reads 42" in told
    assert "writes 41" not in told


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("await self.ask(mine); await self.ask(None)", []),
        ("self.tell(mine); await work(); self.tell(None)", []),
        ("await self.ask(mine); self.use()", [CLOBBERED]),
        ("await self.ask(mine, pause=True)", [CLOBBERED]),
        ("self.through(self.fill, [mine]); await work(); self.through(self.use)", [CLOBBERED]),
        ("await self.nest(mine)", [CLOBBERED]),
        *((f"self.{name}(mine); await work(); self.{name}(0)", [CLOBBERED]) for name in ("choose", "leave", "match")),
    ],
)
def test_a_function_that_led_to_the_store_may_use_what_it_finds_in_a_later_call(project, steps, expected):
    more = f"""{MORE}
    def use(self): self.link.append(1)
    def through(self, function, *arguments): function(*arguments)
    def leave(self, value):
        if value: return self.fill([value])
        self.use()
    def match(self, value):
        match value:
            case 0: self.use()
            case _: self.fill([value])
    def choose(self, value):
        if value: self.fill([value])
        else: self.use()
    def tell(self, value):
        if self.count: return
        if value: self.fill([value])
        self.use()
    async def ask(self, value, pause=False):
        if value: self.fill([value])
        if pause: await work()
        self.use()
        await work()
    async def nest(self, value, is_inner=False):
        if is_inner: self.fill([value])
        if is_inner: return
        await self.nest(value, True)
        await work()
        self.use()
    """
    assert kinds(project, True, MINE + steps, more) == expected


@pytest.mark.parametrize(("node", "expected"), [("Service()", []), ("self", [CLOBBERED])])
def test_a_task_may_link_its_node_to_that_of_another(project, node, expected):
    more = """
        last = None
        def join(self, node):
            node.link = []
            if (last := self.last) not in (None, node): last.link = [node]
            self.last = node
    """
    assert kinds(project, True, f"node = {node}; self.join(node); GAP; node.link.append(1)", more) == expected


@pytest.mark.parametrize("options", [[], ["--strict"]])
@is_racy_or_not
def test_a_first_store_counts_if_a_hook_puts_it_on_the_object(project, is_racy, options):
    store = "super().__setattr__(name, value)" if is_racy else "self.variable.set(value)"
    more = f"""
        class Hooked:
            variable = contextvars.ContextVar("user")
            def __setattr__(self, name, value): {store}
            def __getattr__(self, name): return self.variable.get()
        state = Hooked()
    """
    found = kinds(project, True, "self.state.user = [1]; GAP; self.state.user.append(2)", more, options)
    assert found[:1] == [CLOBBERED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("place", ["self.link", "self.table['k']"])
@pytest.mark.parametrize("rounds", ["for _ in range(5): await self.serve()", "for _ in range(5): {0}"])
def test_each_round_of_a_loop_stores_anew(project, rounds, place, is_racy):
    body = f"{place} = self.others.append(0) or len(self.others); GAP; str({place})"
    assert kinds(project, is_racy, rounds.format(body), f"async def serve(self): {body}") == [CLOBBERED] * is_racy
    assert sum(project.records("summary")[-1]["counts"].values()) >= 5 * is_racy


@is_racy_or_not
def test_an_earlier_call_hides_nothing(project, is_racy):
    more = "async def serve(self, user): self.link = user; GAP; return str(self.link)"
    handle = "if self.items: self.items.pop(); await self.serve(1); await self.serve(2)\n"
    assert kinds(project, is_racy, handle + "else: await work(); await self.serve(3)", more) == [CLOBBERED] * is_racy


@pytest.mark.parametrize(("first_test", "expected"), [("self.link is None", []), ("True", [CLOBBERED])])
def test_a_double_check_is_no_use_of_what_the_task_stored(project, first_test, expected):
    handle = f"""
if self.items: self.items.pop(); self.link = None
else: self.link = 1; return
if {first_test}:
    GAP
    if self.link is None: self.link = 2
"""
    assert kinds(project, True, handle) == expected


@is_racy_or_not
def test_an_item_may_get_the_address_of_the_one_that_was_stored(project, is_racy):
    more = "async def serve(self, wait): self.table['k'] = object(); await wait(); str(self.table['k'])"
    more += "\nasync def at_once(self): pass\nasync def later(self): GAP"
    handle = "if self.items: self.items.pop(); await self.serve(self.later)\n"
    handle += "else: await self.serve(self.at_once); await self.serve(self.at_once)"
    assert kinds(project, is_racy, handle, more) == [CLOBBERED] * is_racy


@is_racy_or_not
def test_a_parent_may_read_what_the_last_of_its_children_stored(project, is_racy):
    more = "async def beat(self, number):\n    self.count = number\n    await work()"
    handle = "await asyncio.gather(self.beat(object()), self.beat(object())); print(self.count)"
    handle = handle if is_racy else f"if self.items: self.items.pop(); {handle}"
    assert kinds(project, True, handle, more) == ["clobbered-write"] * is_racy


def test_a_task_is_shown_where_it_waits_though_the_call_that_stored_has_ended(project):
    more = """
    class Timer(contextlib.AsyncContextDecorator):
        async def __aenter__(self): self.start = object()
        async def __aexit__(self, *error): str(self.start)

    @Timer()
    async def timed(self): await asyncio.sleep(0)
    """
    handle = "await asyncio.create_task(self.timed())"
    assert kinds(project, True, handle, more) == [CLOBBERED]
    assert "await" in project.findings()[0]["suspended"]["source"]


ROLE = """
@property
def role(self):
    return self._role

@role.setter
def role(self, role):
    self._role = role

async def close(self):
    self.role = "closed"
"""
STORE_A_ROLE = "self.others.append(1)\nmine = self.role = 'admin' if len(self.others) > 1 else 'guest'\nGAP\n"


@is_racy_or_not
def test_a_flag_may_stand_behind_a_property(project, is_racy):
    handle = STORE_A_ROLE + "if self.role == 'admin': print('secret')"
    assert kinds(project, is_racy, handle, ROLE) == ["clobbered-write"] * is_racy


@pytest.mark.parametrize(
    "handle",
    [
        STORE_A_ROLE + "if self.role != mine: return",
        STORE_A_ROLE + "while self.role == 'nobody': await work()",
        "if self.others: return await self.close()\n" + STORE_A_ROLE + "if self.role == 'closed': return",
        "self.role = 'busy'\nGAP\nif self.role == 'busy': self.role = 'idle'",
    ],
    ids=["compared with its own", "polled", "set by another function", "set to a literal"],
)
def test_a_property_may_be_tested_for_a_change(project, handle):
    assert kinds(project, True, handle, ROLE) == []


@pytest.mark.parametrize(("test", "found"), [("self.size >= 0", ["lost-update"]), ("self.size == old", ["failed-use"])])
def test_an_assert_on_a_property_checks_again_only_by_equality(project, test, found):
    more = "size = property(lambda self: self.count)"
    assert kinds(project, True, f"old = self.size\nGAP\nassert {test}\nself.count = old + 1", more) == found


@pytest.mark.parametrize(
    ("getter", "expected"),
    [
        ("def view(self):\n    if self.count: self.count = 0; self.link = [self.items]\n    return self.link", []),
        ("def view(self):\n    if self.count: self.link = [self.items]\n    return self.link", [CLOBBERED]),
        ("def view(self):\n    self.link = [self.items]\n    return self.link", [CLOBBERED]),
        ("def view(self):\n    if self.count: self.count = 0; self.link = [self.items]", [CLOBBERED]),
        (
            "def view(self, *who):\n    if self.count: self.count = 0; self.link = [who]\n    return self.link",
            [CLOBBERED],
        ),
    ],
)
def test_a_memo_of_the_objects_own_state_is_for_whoever_comes(project, getter, expected):
    assert kinds(project, True, "self.count = 1; self.view(); GAP; str(self.link)", getter) == expected


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        ("self.hide(False)", "self.click(True)", []),
        ("self.hide(False)", "self.hide(True)", [CLOBBERED]),
        ("self.fill(False)", "self.click(True)", [CLOBBERED]),
        ("self.hide(1)", "self.click(2)", [CLOBBERED]),
    ],
)
def test_a_flag_that_two_functions_leave_through_one_setter_is_a_message(project, mine, theirs, expected):
    more = f"{MORE}\n    def click(self, value): self.fill(value)\n    def hide(self, value): self.fill(value)"
    handle = f"if self.items: self.items.pop(); {mine}; GAP; str(self.link)\nelse: {theirs}"
    assert kinds(project, True, handle, more) == expected


@is_racy_or_not
@pytest.mark.parametrize(
    ("update", "is_a_store"),
    [
        ("user=mine", True),
        ("{'user': mine, 'kind': 1}", True),
        ("user=1", False),
        ("user=self.table.get('user', 0) + mine", False),
        ("{str('user'): mine}", False),
    ],
)
def test_an_update_stores_each_key_that_is_a_constant(project, update, is_a_store, is_racy):
    handle = f"{MINE}self.table.update({update}); GAP; str(self.table['user'])"
    assert kinds(project, is_racy, handle) == [CLOBBERED] * (is_racy and is_a_store)


@is_racy_or_not
def test_a_client_may_send_the_headers_of_another_task(project, is_racy):
    more = """
    import httpx
    client = httpx.AsyncClient(transport=httpx.MockTransport(lambda request, reply=httpx.Response: reply(200)))
    """
    handle = MINE + "self.client.headers.update({'user': str(mine)}); GAP; await self.client.get('http://test')"
    assert kinds(project, is_racy, handle, more) == [CLOBBERED] * is_racy
    assert [finding["state"] for finding in project.findings()] == ["Service.client.headers"] * is_racy
