"""The advice of a report is one that works for that race."""

import pytest
from handlers import kinds

MORE = """
lock = asyncio.Lock()

def is_first(self):
    return self.items and self.items.pop()

def set_count(self, count):
    self.count = count

def unlink(self):
    self.link = None

def touch(self):
    self.link = True

def close(self):
    self.set_count(2)

async def open(self):
    if self.count == 0: GAP; self.set_count(1)

async def stop(self):
    if self.members is not None: GAP; self.members = None

async def flush(self):
    if self.link: await work(); self.link = False

async def spend(self):
    count = self.count
    self.count = count - 1
    try: await work(); raise OSError
    except OSError: self.count = count

async def raise_count(self):
    count = self.count; await work(); self.count = count + 1

async def take(self, ready):
    async with ready:
        if not self.others: await ready.wait()
        return self.others.pop()

async def give(self, ready):
    async with ready: self.others.append(1); ready.notify_all()

@contextlib.asynccontextmanager
async def connect(self, *token):
    yield await work()

@contextlib.contextmanager
def swapped(self):
    old = self.link; self.link = object(); yield; self.link = old

def renew(self, reply):
    self.count = reply or self.count + 1
"""


@pytest.mark.parametrize(
    ("handle", "advice"),
    [
        ("if self.count == 0: GAP; self.link = []\nself.count += 1", "in one task or future"),
        ("if self.count < 1: self.count = 1\nif self.count >= 1: GAP\nself.count += 1", "in a `while` loop"),
        ("old = self.count\nasync with self.lock: GAP; self.count = old + 1", "once you hold the lock"),
        ("if self.link is None:\n    async with self.connect(): self.link = []", "in one task or future"),
        ("if self.count == 0: GAP; self.set_count(1); await work()", "Or claim it before the await"),
        ("if self.is_first(): await self.open()\nelse: self.close()", "that work may be done in vain"),
        ("if self.is_first(): await self.stop()\nelse: self.members = {2}", "if it `is` still the one"),
        ("if self.is_first(): self.touch(); await self.flush()\nelse: self.touch()", "set anew"),
        ("if self.is_first(): GAP; assert self.count == 0\nelse: self.close()", "in place of the assertion"),
        ("old = self.count\nif old < 5: GAP; self.count = old + 1", "Read the value and check it again"),
        ("if self.items: await work(list(self.items)); self.items.clear()", "Take the items out before the await"),
        ("number = len(self.items) + 1; GAP; self.items.append(number)", "Work out the new item after the await"),
        ("async with self.connect(self.count) as reply: self.renew(reply)", "can do with an old value"),
        ("if self.items: self.others = []; GAP; self.others.append(1)", "set up once and shared"),
        ("old = list(self.items); GAP; self.items[:] = old", "Read the value after the await"),
        ("count = self.count; await work(count); self.count = count + 1", "can do with an old value"),
        ("link = self.link\nif not link: GAP; self.link = [link]", "one task or future that every caller awaits"),
        ("self.items.append(2); await work(list(self.items)); self.items.clear()", "reset it before the await"),
        ("if self.count < 1: await work(); self.count += 1", "that work may be done in vain"),
        ("if self.link is None: await work(); self.link = [1]; self.link = [2]", "one task or future"),
        (
            "self.link = self.link or asyncio.Lock()\nif self.count < 1:\n"
            "    async with self.link: await work(); self.count += 1",
            "once you hold the lock",
        ),
        (
            "if not self.is_first(): return self.members.add(2)\nif self.members: await work(); self.members.clear()",
            "drops that unseen. Take the items out",
        ),
        (
            "if not self.is_first(): return self.unlink()\nif self.link is None: await work(); self.link = True",
            "Set it before the await",
        ),
        ("if self.items: await work(); self.items.pop()", "Check again after the await"),
        ("old = self.link; self.link = object(); await work(); self.link = old", "Keep it in a ContextVar"),
        (
            "if self.items:\n    self.items.pop(); asyncio.get_running_loop().call_soon(self.put, 0, 0, 5)\n"
            "    count = self.count; await work(); self.count = count + 1",
            "A callback cannot wait for a lock",
        ),
        (
            "if self.items: self.table[self.items.pop()] = 1; del self.table[1]; await work(); self.members.clear()\n"
            "else: [self.table[key] for key in self.members]",
            "with no await between them",
        ),
        (
            "self.table[0] = self.table.get(0, 0) + 1\n"
            "for key, count in list(self.table.items()): await work(count); self.table[key] = 0",
            "Swap the whole container",
        ),
        ("async with asyncio.Lock(): await self.raise_count()", "but not the same one"),
        ("await asyncio.Lock().acquire(); await self.raise_count()", "but not the same one"),
        (
            "async with contextlib.AsyncExitStack() as stack:\n"
            "    await stack.enter_async_context(asyncio.Lock()); await self.raise_count()",
            "but not the same one",
        ),
        (
            "if not self.is_first(): return self.close()\nasync with self.lock: await self.raise_count()",
            "one and the same",
        ),
        (
            "if not self.is_first(): return\n"
            "self.link = [1]; asyncio.get_running_loop().call_soon(self.unlink); GAP; self.link.append(1)",
            "A callback cannot wait for a lock",
        ),
        ("if self.is_first(): await self.spend()\nelse: self.count += 5", "Undo only your own change"),
        ("if self.is_first(): self.table[0] = 1; GAP; self.table[0]\nelse: del self.table[0]", "make it anew"),
        (
            "if self.is_first(): self.others += [1, 2]; size = len(self.others); GAP; del self.others[:size]\n"
            "else: self.others.insert(0, 3)",
            "cuts off the wrong ones. Take the batch out",
        ),
        (
            "if self.is_first(): count = self.count; GAP; self.count = count + 1\n"
            "else: job = threading.Thread(target=self.close); job.start(); job.join()",
            "under one threading.Lock",
        ),
        (
            "ready = asyncio.Condition()\n"
            "if self.is_first(): await asyncio.gather(self.take(ready), self.take(ready), self.give(ready))",
            "in a `while` loop",
        ),
        ("old = self.count; self.set_count(id(asyncio.current_task())); GAP; self.set_count(old)", "in a ContextVar"),
        ("hits = self.table.get(0) or []\nif len(hits) < 1: GAP; self.table[0] = [1, *hits]", "check it again"),
        (
            "if self.is_first():\n    self.link = asyncio.Future(); GAP; self.link.set_result(1)\n"
            "else: self.link.cancel(); GAP; self.link = None",
            "Test `done()` first",
        ),
        ("self.link = self.link or await asyncio.sleep(0, object())", "one task or future that every caller awaits"),
    ],
)
def test_the_advice_fits_the_shape(project, handle, advice):
    assert kinds(project, True, handle, MORE)
    assert advice in " ".join(project.awaitsan("report", "out.jsonl").stdout.split())


@pytest.mark.parametrize(("rival", "is_elsewhere"), [("self.close()", True), ("await self.raise_count()", False)])
def test_the_advice_names_a_writer_that_needs_the_lock_too(project, rival, is_elsewhere):
    assert kinds(project, True, f"if self.is_first(): await self.raise_count()\nelse: {rival}", MORE)
    report = " ".join(project.awaitsan("report", "out.jsonl").stdout.split())
    assert (
        ("lock too" in report)
        == ("the write. The other writer, Service.set_count, needs that lock too" in report)
        == is_elsewhere
    )


WAITER = """
import asyncio

class Line:
    link = None

    async def use(self):
        if self.link is None:
            await asyncio.sleep(0)
        {use}

    async def blink(self):
        self.link = 1
        self.link = None

async def main():
    line = Line()
    await asyncio.gather(line.use(), line.blink(), return_exceptions=True)

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("use", "shown"), [("self.link.real", "await asyncio.sleep(0)"), ("link = self.link; link.real", None)]
)
def test_a_waiter_that_fails_is_shown_where_it_waited_or_not_at_all(project, use, shown):
    project.watch(WAITER.format(use=use))
    (finding,) = project.findings()
    assert (finding["suspended"] and finding["suspended"]["source"]) == shown


@pytest.mark.parametrize(
    ("handle", "shown"),
    [
        ("items = self.items\nif len(items) < 2: GAP; self.items.append(1)", "check-then-act on Service.items "),
        (
            "group = self.table.setdefault(0, [])\nif not group: GAP; self.table.get(0).append(1)",
            "check-then-act on Service.table[...] ",
        ),
        ("group = self.members\nif len(group) < 2: GAP; group.add(object())", "check-then-act on group "),
        ("with self.swapped(): await asyncio.sleep(0)", "with self.swapped(): await"),
        ("if len(self.items) < 2: GAP; self.items[:1] = [1, 2]", "Task-3 updates"),
        (
            "if self.is_first():\n    self.others += [1, 2]\n    for item in self.others: GAP\n"
            "else: del self.others[0]; self.others.append(3)",
            "Task-3 deletes",
        ),
        ("self.table.update(user=[1]); GAP; print(self.table['user'])", "write to Service.table['user']"),
        ("if 2 not in self.members: GAP; self.members.add(2)", "Task-3 adds to it"),
    ],
)
def test_a_report_names_the_state_the_await_and_the_act_as_the_source_has_them(project, handle, shown):
    assert kinds(project, True, handle, MORE)
    assert shown in " ".join(project.awaitsan("report", "out.jsonl").stdout.split())
    assert "yield" not in project.findings()[0]["suspended"]["source"]


def test_a_sentence_that_begins_with_no_task_is_still_a_sentence(project):
    handle = "if self.is_first():\n    self.link = asyncio.Future()\n"
    handle += "    asyncio.get_running_loop().call_soon(lambda: self.link.cancel()); GAP; self.link.set_result(1)"
    assert kinds(project, True, handle, MORE) == ["failed-use"]
    assert (
        "The loop callback cancels or settles it first. Task-2 fails" in project.awaitsan("report", "out.jsonl").stdout
    )
