"""A window goes on in the tasks and jobs that its own task awaits."""

import re
import sys

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds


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
@pytest.mark.parametrize("work", ["gather(self.child())", "to_thread(self.job)", "wait_for(self.child(), 9)"])
@pytest.mark.parametrize(
    "way_in",
    [
        "[_ async for _ in self.opened()]",
        "await anext(self.opened(), None)",
        "async with contextlib.asynccontextmanager(self.opened)(): pass",
        "await self.Awaitable(self.open())",
    ],
)
def test_a_task_may_wait_from_inside_a_generator_or_an_awaitable(project, way_in, work, is_racy):
    more = f"""
        lock = asyncio.Lock()
        class Awaitable:
            def __init__(self, work): self.work = work
            def __await__(self): return self.work.__await__()
        def job(self): time.sleep(0.1); self.link = object()
        async def child(self): await work(); self.link = object()
        async def open(self):
            async with {"contextlib.nullcontext()" if is_racy else "self.lock"}:
                if self.link is None: await asyncio.{work}
        async def opened(self):
            yield await self.open()
    """
    assert kinds(project, True, way_in, more) == [CHECKED] * is_racy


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


WAITS = {
    "gather": "await asyncio.gather({})",
    "wide gather": "await asyncio.gather(*(work() for _ in range(100)), {})",
    "shield": "await asyncio.shield({})",
    "wait": "await asyncio.wait([asyncio.create_task({})])",
    "wait_for": "await asyncio.wait_for(asyncio.create_task({}), 9)",
    "nested": "await asyncio.wait_for(asyncio.shield(asyncio.gather(asyncio.gather({}))), 9)",
    "group": "async with asyncio.TaskGroup() as group: group.create_task({})",
    "anyio": "async with __import__('anyio').create_task_group() as group: group.start_soon(lambda: {})",
}


@is_racy_or_not
@pytest.mark.parametrize("wait", WAITS)
def test_only_the_child_that_a_task_waits_for_writes_in_its_name(project, wait, is_racy):
    more = """
        async def prepare(self): self.link = object()
        async def idle(self): await asyncio.sleep(0.01)
    """
    handle = f"""
if self.count: return
self.count = 1
other = asyncio.create_task(self.{"prepare" if is_racy else "idle"}())
if self.link is None:
    {WAITS[wait].format("self.idle()" if is_racy else "self.prepare()")}
    self.link = object()
"""
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
def test_an_inner_nursery_does_not_wait_for_the_children_of_an_outer_one(project, is_racy):
    project.watch(f"""
        import trio

        class Service:
            link = None

            async def prepare(self):
                self.link = object()

            async def start(self):
                async with trio.open_nursery() as outer:
                    if self.link is None:
                        async with trio.open_nursery() as inner:
                            {"outer" if is_racy else "inner"}.start_soon(self.prepare)
                            inner.start_soon(trio.sleep, 0.01)
                        self.link = object()

        trio.run(Service().start)
    """)
    assert [finding["kind"] for finding in project.findings()] == [CHECKED] * is_racy


CHILDREN = """
    def is_first(self): return self.items and self.items.pop()
    async def get(self): return self.count
    async def set(self, count): self.count = count
    async def prepare(self): self.link = object()
"""
THROUGH_A_CHILD = [
    ("count, _ = await asyncio.gather(self.get(), work()); self.count = count + 1", [LOST]),
    ("count, _ = await asyncio.gather(self.get(), work()); self.count += 1", []),
    ("count = self.count; await work(); await asyncio.gather(self.set(count + 1))", [LOST]),
    ("count = self.count; await work(); await asyncio.gather(self.set(1))", []),
    ("if self.is_first() and not self.link: await asyncio.gather(self.prepare(), work()); self.link = object()", []),
]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="has no eager tasks")
@pytest.mark.parametrize(("handle", "expected"), THROUGH_A_CHILD)
def test_a_child_may_end_before_its_parent_has_suspended(project, handle, expected):
    eagerly = "asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)\n"
    assert kinds(project, True, eagerly + handle, CHILDREN) == expected


@pytest.mark.parametrize(("handle", "expected"), THROUGH_A_CHILD)
def test_a_tracer_may_wrap_the_coroutine_of_a_task(project, handle, expected):
    more = f"""{CHILDREN}
    class Traced(__import__("collections.abc").abc.Coroutine):
        def __init__(self, inner): self.inner = inner
        def send(self, value): return self.inner.send(value)
        def throw(self, *error): return self.inner.throw(*error)
        def __await__(self): return self.inner.__await__()

    async def traced(self):
        {handle}
    """
    assert kinds(project, True, "await asyncio.create_task(self.Traced(self.traced()))", more) == expected


@is_racy_or_not
@pytest.mark.parametrize(
    ("start", "options"),
    [("asyncio.create_task(work())", []), ("threading.Thread(target=int).start()", ["--predict"])],
)
def test_to_start_other_work_hides_none_of_a_calls_callers(project, start, options, is_racy):
    more = "async def get(self, depth):\n    if depth: return await self.get(depth - 1)\n"
    more += f"    {start}\n    return self.count"
    handle = "count = await self.relay(12); GAP; self.count = count + 1"
    more += "\nasync def relay(self, depth): return await self.get(depth)"
    assert kinds(project, is_racy, handle, more, options) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("on_the_way", ["pass", "self.depth = depth"])
def test_a_race_is_found_at_any_depth(project, on_the_way, is_racy):
    project.watch(
        f"""
        import asyncio

        class Counter:
            count = 0

            async def get(self):
                return self.count

            async def relay(self):
                return await self.get()

            async def bump(self, depth):
                {on_the_way}
                if depth:
                    return await self.bump(depth - 1)
                count = await self.relay()
                {"await asyncio.sleep(0)" if is_racy else "pass"}
                self.count = count + 1

        async def main():
            for depth in range(220):
                counter = Counter()
                await asyncio.gather(counter.bump(depth), counter.bump(depth))

        asyncio.run(main())
        """
    )
    assert sum(project.records("summary")[-1]["counts"].values()) == 220 * is_racy


def test_the_scheduler_of_trio_is_no_task(project):
    project.watch(
        """
        import trio

        async def work():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.sleep, 1)
                await trio.sleep(0)
                nursery.cancel_scope.cancel()

        async def main():
            for _ in range(5):
                async with trio.open_nursery() as nursery:
                    for _ in range(40):
                        nursery.start_soon(work)

        trio.run(main)
        """,
        *("--include", "trio"),
    )
    assert project.findings() == []


@is_racy_or_not
@pytest.mark.parametrize(
    "fetch",
    [
        "async with asyncio.TaskGroup() as group: task = group.create_task(self.get())",
        "task = asyncio.create_task(self.get()); await asyncio.wait([task])",
        "task = asyncio.create_task(self.get()); await work(); await work(); await task",
        "task = self.start(); await work(); await work()",
    ],
)
def test_a_value_comes_back_as_the_result_of_a_task(project, fetch, is_racy):
    more = CHILDREN + "    def start(self): return asyncio.create_task(self.get())"
    act = "self.count = task.result() + 1" if is_racy else "str(task.result()); self.count += 1"
    assert kinds(project, True, f"{fetch}\n{act}", more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "group",
    [
        "async with self.group() as group:",
        "async with contextlib.AsyncExitStack() as stack:\n    group = await stack.enter_async_context(self.group())",
    ],
)
def test_a_value_goes_to_the_child_of_a_group_that_is_left_elsewhere(project, group, is_racy):
    more = """
        @contextlib.asynccontextmanager
        async def group(self):
            async with asyncio.TaskGroup() as group: yield group
    """
    handle = f"count = self.count\n{group}\n    group.create_task(self.save({'count + 1' if is_racy else 1}))"
    assert kinds(project, True, handle, more) == [LOST] * is_racy


def test_to_ask_whether_a_task_is_done_is_no_check_of_its_result(project):
    handle = "task = asyncio.create_task(self.get()); await work(); await work()\nif task.done(): self.count = 5"
    assert kinds(project, True, handle, CHILDREN) == []


@is_racy_or_not
def test_an_item_that_is_taken_from_a_local_keeps_what_it_was_made_of(project, is_racy):
    handle = "done, _ = await asyncio.wait([asyncio.create_task(self.get())])\ncount = done.pop().result()\n"
    handle += "self.count = count + 1" if is_racy else "self.count += 1"
    assert kinds(project, True, handle, CHILDREN) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("depth", [1, 2, 20])
def test_the_writes_of_an_awaited_childs_awaited_child_are_the_tasks_own(project, depth, is_racy):
    project.watch(f"""
        import asyncio

        class Client:
            link = None

            async def connect(self, depth):
                if depth == 0:
                    self.link = object()
                elif depth == 1 and {is_racy}:
                    self.started = asyncio.create_task(self.connect(0))
                    await asyncio.sleep(0)
                else:
                    await asyncio.gather(self.connect(depth - 1))

            async def use(self):
                if self.link is None:
                    await self.connect({depth})
                    self.link = object()

        asyncio.run(Client().use())
    """)
    assert [finding["kind"] for finding in project.findings()] == ["check-then-act"] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "start",
    [
        "async with asyncio.TaskGroup() as group:\n    if not self.count: group.create_task(self.fire(0))",
        "async with asyncio.TaskGroup() as group:\n    for key in (0, 1):\n"
        "        if key not in self.table: group.create_task(self.fire(key))",
        "tasks = []\nif not self.count: tasks.append(asyncio.create_task(self.fire(0)))\nawait asyncio.gather(*tasks)",
    ],
)
def test_a_check_governs_the_task_that_was_started_under_it(project, start, is_racy):
    mark = "self.table[key] = self" if "table" in start else "self.count = 1"
    steps = ["await work()", "if not key: " + mark] if is_racy else ["await work()", "self.others.append(key)"]
    more = "async def fire(self, key):\n    " + "\n    ".join(steps)
    assert kinds(project, True, start, more) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("wait", ["asyncio.wait([self.link])", "asyncio.gather(self.link, return_exceptions=True)"])
def test_a_task_that_has_ended_is_replaced_twice(project, wait, is_racy):
    start = "self.link = asyncio.create_task(asyncio.sleep(9))"
    handle = f"if self.items: self.items.pop(); {start}\nawait work()\n"
    handle += f"{'if' if is_racy else 'while'} not self.link.done() and self.link: self.link.cancel(); await {wait}\n"
    assert kinds(project, True, handle + start) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_child_may_clear_a_flag_before_its_work(project, is_racy):
    steps = ["await work()", "self.count = 0"]
    more = f"count = 1\nasync def flush(self): {'; '.join(steps if is_racy else reversed(steps))}"
    handle = "if self.items:\n    self.items.pop()\n    async with asyncio.TaskGroup() as group:\n"
    handle += "        if self.count: group.create_task(self.flush())\nelse: self.count = 1"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


def test_a_child_that_acts_is_told_apart_from_its_rival(project):
    project.write(
        "main.py",
        """
        import asyncio

        link = None

        async def connect():
            global link
            await asyncio.sleep(0)
            link = object()

        async def ensure():
            if link is None:
                await asyncio.create_task(connect(), name="child")

        async def main():
            await asyncio.gather(*(asyncio.create_task(ensure(), name="parent") for _ in range(2)))

        asyncio.run(main())
        """,
    )
    text = project.awaitsan("run", "main.py").stderr
    assert re.search(r"^      child writes .*\n  child #\d+ writes", text, re.MULTILINE), text
    assert re.search(r"parent:\n +created at main.py:16 .*\n  child #\d+:\n +created at main.py:13", text), text


@is_racy_or_not
def test_a_waiter_is_told_to_wait_in_a_loop(project, is_racy):
    more = """
        turn = asyncio.Condition()
        async def free(self):
            for _ in range(2):
                await asyncio.sleep(0.01)
                async with self.turn:
                    self.count += 1
                    self.turn.notify_all()
    """
    handle = "if self.items: self.items.pop(); self.others.append(asyncio.create_task(self.free()))\n"
    handle += f"async with self.turn:\n    {'if' if is_racy else 'while'} self.count <= 0: await self.turn.wait()\n"
    handle += "    self.count -= 1"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy
    assert ("in a `while` loop" in project.awaitsan("report", "out.jsonl").stdout) == is_racy


@is_racy_or_not
@pytest.mark.parametrize("start", ["asyncio.get_running_loop().create_task", "asyncio.Task"])
def test_a_value_goes_to_a_child_that_is_started_with_no_frame_between(project, start, is_racy):
    more = "async def put_last(self, first, count):\n    self.count = count"
    handle = f"count = self.count; GAP\nawait {start}(self.put_last(0, {'count + 1' if is_racy else '1'}))"
    assert kinds(project, True, handle, more) == [LOST] * is_racy


@pytest.mark.parametrize("options", [(), ("--predict",)])
@pytest.mark.parametrize("is_under_it", [True, False])
@pytest.mark.parametrize("wait", ["await child", "await asyncio.gather(child)"])
def test_a_check_governs_only_a_child_that_was_started_under_it(project, wait, is_under_it, options):
    more = "async def add(self):\n    await work(); await work()\n    self.count += 1"
    start, check = "child = asyncio.create_task(self.add())", "if self.count > 0: return"
    handle = "\n".join([check, start, wait] if is_under_it else [start, check, wait])
    assert kinds(project, True, handle, more, options) == [CHECKED] * is_under_it


@is_racy_or_not
@pytest.mark.parametrize(
    "way",
    [
        "await asyncio.gather({})",
        "await asyncio.gather(work(), {})",
        "await asyncio.gather(*({} for _ in 'a'))",
        "await asyncio.create_task({})",
        "await asyncio.wait_for({}, 5)",
        "made = {}\nawait made",
    ],
)
def test_a_coroutine_has_the_arguments_of_the_call_that_made_it(project, way, is_racy):
    more = "async def store(self, note, count):\n    self.count = count"
    call = "self.store(1, old + 1)" if is_racy else "self.store(old + 1, random.random())"
    assert kinds(project, True, f"old = self.count\nawait work()\n{way.format(call)}", more) == [LOST] * is_racy


@pytest.mark.parametrize(("arguments", "found"), [("old == 0, 1", [CHECKED]), ("True, old == 0", [])])
def test_a_child_checks_only_the_argument_that_it_tests(project, arguments, found):
    more = "async def add(self, is_wanted, note):\n    if is_wanted: self.count += 1"
    handle = f"old = self.count\nawait work()\nawait asyncio.gather(self.add({arguments}))"
    assert kinds(project, True, handle, more) == found


@is_racy_or_not
def test_an_earlier_call_of_that_name_did_not_make_the_coroutine(project, is_racy):
    more = "async def swap(self, count):\n    if count: self.count = count\n    return self.count + 1"
    handle = "await asyncio.gather(self.swap(0))\nnew = await self.swap(0)\nawait work()\n"
    handle += f"await asyncio.gather(*map(self.swap, [{'new' if is_racy else 5}]))"
    assert kinds(project, True, handle, more) == [LOST] * is_racy


def test_the_latest_check_is_the_first_access_if_the_child_was_started_under_any(project):
    more = "async def connect(self):\n    await work()\n    self.link = []"
    handle = "if self.link is None:\n    child = asyncio.create_task(self.connect())\n"
    handle += "    while self.link is None: await asyncio.wait([child])"
    assert kinds(project, True, handle, more) == [CHECKED]
    assert project.findings()[0]["first"]["source"].startswith("while")
