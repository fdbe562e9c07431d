"""A task reports what a container holds, and then empties it."""

import pytest
from handlers import CHECKED, LOST, kinds

RESET = "if self.members:\n    self.members.pop()\n    {}\n    self.items.clear()\nelse: self.items.append(2)"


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


@pytest.mark.parametrize(("look", "expected"), [("str", []), ("sorted", []), ("len", [CHECKED])])
def test_a_buffer_may_be_emptied_once_all_of_it_has_been_read_again(project, look, expected):
    handle = f"self.items.append(2)\nif self.items: GAP; text = {look}(self.items); self.items.clear()"
    assert kinds(project, True, handle) == expected


def test_but_not_if_the_task_has_worked_on_an_earlier_copy(project):
    flush = "if self.items:\n        text = str(self.items); GAP; self.link = text; str(self.items); self.items.clear()"
    handle = f"if self.members:\n    self.members.pop()\n    {flush}\nelse: self.items.append(2)"
    assert kinds(project, True, handle) == [CHECKED]


@pytest.mark.parametrize("is_racy", [True, False])
def test_to_log_the_size_of_a_buffer_does_not_save_what_was_added(project, is_racy):
    sending = "await work(self.items); str(len(self.items))" if is_racy else "str(len(self.items))"
    assert kinds(project, True, RESET.format(sending)) == [LOST] * is_racy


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


@pytest.mark.parametrize(
    ("rival", "expected"),
    [
        ("self.count += 1", []),
        ("self.count = self.count + 1", []),
        ("await self.bill()", [CHECKED]),
        ("self.count -= 5; self.count += 9", [CHECKED]),
    ],
)
def test_to_take_off_what_was_reported_leaves_what_others_added(project, rival, expected):
    more = """
        async def bill(self):
            due = self.count
            if not due: return
            await work(due)
            self.count -= due
    """
    handle = f"if self.items: self.items.pop(); self.count += 5; await self.bill()\nelse: {rival}"
    assert kinds(project, True, handle, more) == expected
