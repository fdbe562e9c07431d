"""Tasks that share one piece of work may each store its result."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds


@is_racy_or_not
@pytest.mark.parametrize(
    "fetch",
    [
        "self.link = await TASK",
        "task = TASK; await task; self.link = task.result()",
        "await asyncio.wait([TASK]); self.link = TASK.result()",
        "done, _ = await asyncio.wait([TASK]); self.link = done.pop().result()",
    ],
)
def test_two_tasks_may_store_the_result_of_a_shared_one(project, fetch, is_racy):
    more = "starting = None\nasync def connect(self): await work(); return object()"
    task = "own" if is_racy else "self.starting"
    start = f"{task} = {'' if is_racy else 'self.starting or '}asyncio.ensure_future(self.connect())"
    handle = f"if self.link is None:\n    {start}\n    {fetch.replace('TASK', task)}"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


SINGLE_FLIGHT = """
    starting, ready, made = None, asyncio.Event(), object()

    async def connect(self):
        await work()
        return object(), 60

    async def by_task(self):
        self.starting = self.starting or asyncio.ensure_future(self.connect())
        return await asyncio.shield(self.starting)

    async def by_result(self):
        task = self.starting = self.starting or asyncio.ensure_future(self.connect())
        await task
        return task.result()

    async def by_event(self):
        if self.starting:
            await self.ready.wait()
        else:
            self.starting = True
            self.made = await self.connect()
            self.ready.set()
        return self.made

    async def further_down(self):
        return await self.by_task()

    async def fake(self):
        return self.made
"""


@is_racy_or_not
@pytest.mark.parametrize("helper", ["by_task", "by_result", "by_event", "further_down"])
def test_two_tasks_may_store_what_a_helper_has_fetched_once(project, helper, is_racy):
    handle = f"if self.link is None: self.link = await self.{'connect' if is_racy else helper}()"
    assert kinds(project, True, handle, SINGLE_FLIGHT) == [CHECKED] * is_racy


@is_racy_or_not
def test_two_tasks_may_unpack_the_result_of_a_shared_one(project, is_racy):
    more = f"{SINGLE_FLIGHT}\n    async def open(self): await self.starting; return object(), 60"
    handle = "self.starting = self.starting or asyncio.ensure_future(self.connect())\n"
    handle += f"if self.link is None: self.link, self.count = await self.{'open()' if is_racy else 'starting'}"
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    "fetch",
    [
        "await self.by_task(); self.link = await self.fake()",
        "self.link = await self.after_the_wait()",
    ],
)
def test_work_of_its_own_after_a_shared_wait_is_done_twice(project, fetch):
    more = f"""{SINGLE_FLIGHT}
    async def after_the_wait(self):
        self.starting = self.starting or asyncio.ensure_future(work())
        await self.starting
        return await self.fake()
    """
    assert kinds(project, True, f"if self.link is None: {fetch}", more) == [CHECKED]


@is_racy_or_not
def test_a_result_may_take_the_place_of_its_task(project, is_racy):
    more = "async def load(self): await work(); return 1"
    handle = "if 'k' not in self.table: self.table['k'] = asyncio.ensure_future(self.load())\nentry = self.table['k']\n"
    handle += "count = self.count; self.count = count + await entry" if is_racy else "self.table['k'] = await entry"
    assert kinds(project, True, handle, more) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("store", ["print(); self.link = True", "self.link = await self.connect()"])
def test_a_shared_wait_excuses_no_prediction(project, store, is_racy):
    project.watch(
        f"""
        import asyncio

        class Client:
            link, ready = None, asyncio.Event()

            async def connect(self):
                await self.ready.wait()
                return object()

            async def use(self, delay):
                await asyncio.sleep(delay)
                if self.link is None:
                    asyncio.get_running_loop().call_soon(self.ready.set)
                    await self.ready.wait()
                    if {is_racy or "self.link is None"}:
                        {store}

        async def main(client):
            await asyncio.gather(client.use(0), client.use(0.05))

        asyncio.run(main(Client()))
        """,
        "--predict",
    )
    assert [finding["evidence"] for finding in project.findings()] == ["predicted"] * is_racy


@is_racy_or_not
def test_two_tasks_may_pair_the_result_of_a_shared_one_with_its_expiry(project, is_racy):
    handle = "self.starting = self.starting or asyncio.ensure_future(self.connect())\n"
    handle += f"if self.link is None: self.link = await self.{'connect()' if is_racy else 'starting'}, time.time()"
    assert kinds(project, True, handle, SINGLE_FLIGHT) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    ("making", "expected"),
    [
        ("if self.pool is None: self.pool = await self.connect()", []),
        ("self.pool = await self.connect()", [CHECKED]),
        ("await work(); self.pool = await self.fake()", [CHECKED]),
        ("await work(); return self.made", [CHECKED]),
    ],
)
def test_two_tasks_may_store_what_a_helper_has_made_once_under_its_lock(project, making, expected):
    more = f"""{SINGLE_FLIGHT}
    pool, lock = None, asyncio.Lock()

    async def get_pool(self):
        async with self.lock:
            {making}
        return self.pool
    """
    assert kinds(project, True, "if self.link is None: self.link = await self.get_pool()", more) == expected


@pytest.mark.parametrize(
    "steps",
    [
        "self.own = asyncio.ensure_future(self.connect()); self.link = await self.own, time.time()",
        "self.starting = self.starting or asyncio.ensure_future(work()); self.link = await self.starting, await work()",
        "pool = await self.get_pool(); await work(pool); self.link = pool",
    ],
)
def test_what_is_shared_excuses_no_work_of_their_own(project, steps):
    more = f"""{SINGLE_FLIGHT}
    pool, lock = None, asyncio.Lock()

    async def get_pool(self):
        async with self.lock:
            self.pool = self.pool or await self.connect()
        return self.pool
    """
    assert kinds(project, True, f"if self.link is None: {steps}", more) == [CHECKED]
