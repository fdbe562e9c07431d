"""A task waits for a future or an event that it has stored, and another task stores its own there."""

import textwrap

import pytest
from handlers import is_racy_or_not, kinds

CLIENT = """
import asyncio, {library}

class Client:
    def __init__(self):
        self.waiting, self.all = {{}}, []

    def register(self, key):
        future = self.waiting[key] = asyncio.get_running_loop().create_future()
        return future

    def drop(self, key):
        del self.waiting[key]  # unchecked

    def forget(self, key):
        if key in self.waiting:
            del self.waiting[key]

    async def wait(self, key):
{wait}

    async def ask(self, key):
        try:
            await self.wait(key)
        except TimeoutError:
            print("in vain")

    async def answer(self):
        for _ in range(5):
            await {library}.sleep(0.001)
        for signal in [*[self.waiting.pop(key) for key in list(self.waiting)], *self.all]:
            signal.set() if hasattr(signal, "set") else signal.done() or signal.set_result(0)

async def wait_on(event):
    await event.wait()

async def main():
    client = Client()
{main}

{library}.run(main{call})
"""
GATHER = "await asyncio.gather(client.ask(1), client.ask({}), client.answer())"
WAIT = "future = self.register(key)\ntry: await asyncio.wait_for(future, 1)"
WAITS = {
    "a timeout": "self.waiting[key] = asyncio.Future()\nasync with asyncio.timeout(1): await self.waiting[key]",
    "wait_for": "future = asyncio.Future(); self.waiting[key] = future; await asyncio.wait_for(future, 1)",
    "a later wait": "future = self.register(key); await asyncio.sleep(0); await asyncio.wait_for(future, 1)",
    "an event": "event = self.waiting[key] = asyncio.Event(); await asyncio.wait_for(event.wait(), 1)",
    "another error": "try: await asyncio.wait_for(self.register(key), 1)\nexcept TimeoutError: raise TimeoutError(key)",
    "a handler": "try: await asyncio.wait_for(self.register(key), 1)\nexcept TimeoutError: print('in vain')",
    "a handler that cleans up": f"{WAIT}\nexcept (OSError, TimeoutError): self.waiting.pop(key, None); raise",
    "a finally that cleans up": f"{WAIT}\nfinally: self.waiting.pop(key, None)",
    "a handler and a finally": f"{WAIT}\nexcept TimeoutError: print('in vain')\nfinally: self.waiting.pop(key, None)",
    "a helper that cleans up": f"{WAIT}\nfinally: self.forget(key)",
}


def run(project, wait, main, library="asyncio"):
    parts = {"wait": textwrap.indent(wait, " " * 8), "main": textwrap.indent(main, " " * 4)}
    return project.watch(CLIENT.format(**parts, library=library, call="()" * (library == "asyncio")).encode())


@is_racy_or_not
@pytest.mark.parametrize("name", WAITS)
def test_a_wait_in_vain_is_a_use(project, name, is_racy):
    assert run(project, WAITS[name], GATHER.format(1 if is_racy else 2)) == "in vain\n" * is_racy
    found = [(finding["kind"], finding["state"], finding["then"]["function"]) for finding in project.findings()]
    assert found == [("clobbered-write", "Client.waiting[key]", "Client.wait")] * is_racy
    assert all(finding["other"]["op"] == "write" for finding in project.findings())


@pytest.mark.parametrize("clause", ["except TimeoutError", "finally"])
def test_a_deletion_that_fails_after_the_wait_is_the_one_finding(project, clause):
    wait = f"{WAIT}\n{clause}: await asyncio.sleep(0); future.cancelled() and self.drop(key)"
    run(project, wait, GATHER.format(1).replace("answer()", "answer(), return_exceptions=True"))
    assert [finding["then"]["source"] for finding in project.findings()] == ["del self.waiting[key]  # unchecked"]


@pytest.mark.parametrize("clause", ["except TimeoutError", "finally"])
@pytest.mark.parametrize(("test", "count"), [("self.waiting.get(key) is future", 0), ("key in self.waiting", 1)])
def test_a_task_may_ask_afterwards_whether_it_still_has_its_place(project, clause, test, count):
    run(project, f"{WAIT}\n{clause}:\n    if {test}: self.waiting.pop(key)", GATHER.format(1))
    assert len(project.findings()) == count


@pytest.mark.parametrize(
    "wait",
    [
        f"{WAIT}\nexcept TimeoutError: return 204",
        f"{WAITS['an event'].replace('; await', chr(10) + 'try: await')}\nexcept TimeoutError: print('quiet by now')",
    ],
)
def test_a_timeout_may_be_the_usual_end_of_a_wait(project, wait):
    run(project, wait, GATHER.format(1))
    assert project.findings() == []


@is_racy_or_not
@pytest.mark.parametrize("library", ["trio", "anyio"])
def test_an_event_of_another_runtime(project, library, is_racy):
    wait = f"event = self.waiting[key] = {library}.Event()\nwith {library}.move_on_after(1): await wait_on(event)"
    group = "trio.open_nursery()" if library == "trio" else "anyio.create_task_group()"
    main = f"async with {group} as group:\n    for key in (1, {1 if is_racy else 2}): group.start_soon(client.ask, key)"
    run(project, wait, main + "\n    await client.answer()", library)
    assert [finding["kind"] for finding in project.findings()] == ["clobbered-write"] * is_racy


def test_the_report_of_a_task_that_hangs_until_its_loop_ends(project):
    kinds(
        project,
        True,
        "asyncio.ensure_future(self.hang()); GAP",
        "async def hang(self):\n    self.link = asyncio.Future()\n    await self.link",
    )
    report = " ".join(project.awaitsan("report", "out.jsonl").stdout.split())
    assert "clobbered write to Service.link" in report
    assert "waits in vain" in report and "in Service.hang await self.link" in report and "nothing wakes" in report


@pytest.mark.parametrize(
    "wait",
    [
        "self.all.append(self.register(key)); await self.all[-1]; await asyncio.wait_for(asyncio.Future(), 0.01)",
        "task = self.waiting[key] = asyncio.ensure_future(asyncio.sleep(1)); await asyncio.wait_for(task, 0)",
        "event = self.waiting[key] = asyncio.Event(); await asyncio.wait_for(asyncio.Event().wait(), 0.01)",
    ],
)
def test_a_timeout_of_another_wait_is_none(project, wait):
    assert run(project, wait, GATHER.format(1)) == "in vain\n" * 2
    assert project.findings() == []


@is_racy_or_not
def test_a_task_may_cancel_the_waiter_whose_place_it_takes(project, is_racy):
    more = f"""
        async def play(self):
            if self.others and {not is_racy}: self.others.pop().cancel()
            self.others.append(asyncio.current_task())
            self.link = asyncio.Event()
            await self.link.wait()
        """
    assert kinds(project, True, "asyncio.ensure_future(self.play()); GAP", more) == ["clobbered-write"] * is_racy


REFRESH = """
async def refresh(self):
    {before}
    serial = self.serial
    await work()
    if serial == self.serial:
        {after}
        self.link = {value}

serial = 0
"""


@pytest.mark.parametrize(
    ("before", "after", "value", "expected"),
    [
        ("pass", "pass", "True", []),
        ("await work()", "pass", "True", ["check-then-act"]),
        ("pass", "await work()", "True", ["check-then-act"]),
        ("pass", "pass", "object()", ["check-then-act"]),
    ],
)
def test_a_version_number_that_a_callee_reads_vouches_for_a_flag(project, before, after, value, expected):
    more = REFRESH.format(before=before, after=after, value=value) + "def touch(self): self.serial += 1"
    assert kinds(project, True, "if not self.link: await self.refresh()", more) == expected
