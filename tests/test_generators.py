"""A plain generator that is driven across awaits holds windows as a coroutine does."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

DRIVEN = """
    def steps(self):
        {}

    def outer(self):
        return (yield from self.steps())
"""
DRIVER = "for step in self.{}(): GAP"


@is_racy_or_not
@pytest.mark.parametrize("entry", ["steps", "outer"])
@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ("count = self.count; reply = yield 'ask'; self.count = count + 1", LOST),
        ("if self.link is None: self.link = [(yield 'connect')]", CHECKED),
        ("if not self.count: reply = yield 'log in'; self.count = 1", CHECKED),
    ],
)
def test_a_generator_that_is_sent_replies(project, steps, kind, entry, is_racy):
    assert kinds(project, is_racy, DRIVER.format(entry), DRIVEN.format(steps)) == [kind] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    ("heading", "handle"),
    [("def __await__(self):", "await self"), ("@__import__('types').coroutine\ndef bump(self):", "await self.bump()")],
)
def test_a_generator_that_is_awaited(project, heading, handle, is_racy):
    more = f"{heading}\n    count = self.count; yield from [None] * {is_racy}; self.count = count + 1"
    assert kinds(project, is_racy, handle, more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("word", ["", "async"])
def test_the_work_under_a_check_may_be_in_a_managers_block(project, word, is_racy):
    more = f"""
        @contextlib.{word}contextmanager
        {word and "async "}def once(self):
            if self.count:
                yield False
                return
            yield True
            self.count = 1
    """
    handle = f"{word and 'async '}with self.once() as is_first:\n    if is_first: GAP"
    assert kinds(project, is_racy, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
def test_an_auth_flow_that_refreshes_its_token_twice(project, is_racy):
    source = f"""
        import asyncio, httpx

        class Bearer(httpx.Auth):
            token = None

            def auth_flow(self, request):
                if self.token is None:
                    response = yield httpx.Request("POST", "http://service/token")
                    self.token = response.json()
                yield request

        async def serve(request):
            await asyncio.sleep(0)
            return httpx.Response(200, json=["token"])

        async def main():
            async with httpx.AsyncClient(auth=Bearer(), transport=httpx.MockTransport(serve)) as client:
                if not {is_racy}:
                    await client.get("http://service")
                await asyncio.gather(client.get("http://service"), client.get("http://service"))

        asyncio.run(main())
    """
    project.watch(source)
    assert [finding["state"] for finding in project.findings()] == ["Bearer.token"] * is_racy


@pytest.mark.parametrize("steps", ["steps", "(lambda state: setattr(state, 'count', state.count + (yield)))"])
def test_a_generator_that_is_dropped_halfway_keeps_nothing_alive(project, steps):
    source = f"""
        import asyncio, gc, weakref

        class State:
            count = 0

        def steps(state):
            count = state.count
            state.count = count + (yield)

        async def main():
            for is_in_a_cycle in (False, True):
                state = State()
                left, running = weakref.ref(state), {steps}(state)
                next(running)
                state.cycle = is_in_a_cycle and running
                await asyncio.sleep(0)
                del state, running
                print(left() is None, gc.collect() >= 0 and left() is None)

        asyncio.run(main())
    """
    assert project.watch(source) == project.python("app.py").stdout == "True True\nFalse True\n"


@is_racy_or_not
@pytest.mark.parametrize("work", ["self.task.__await__()", "self.task"])
def test_callers_may_share_one_task_through_await(project, work, is_racy):
    more = f"""
        task = None
        def __await__(self):
            if self.link is None:
                self.task = self.task or asyncio.ensure_future(asyncio.sleep(0, []))
                self.link = yield from {"asyncio.sleep(0, []).__await__()" if is_racy else work}
    """
    assert kinds(project, True, "await self", more) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_thread_needs_no_yield_to_lose_an_update_in_one(project, is_racy):
    more = f"""
        both = threading.Barrier({2 if is_racy else 1})
        lock = {"contextlib.nullcontext()" if is_racy else "threading.Lock()"}
        def sink(self):
            amount = yield
            with self.lock: count = self.count; self.both.wait(); self.count = count + 1
    """
    assert kinds(project, True, "await asyncio.to_thread(list, self.sink())", more) == [LOST] * is_racy
