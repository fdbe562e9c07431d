"""What a library starts for a call that a task awaits is that task's own work: a helper task, or a job."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

CLOBBERED = "clobbered-write"
WAYS = {
    "run_in_executor": "await asyncio.get_running_loop().run_in_executor(None, self.job, count)",
    "with a timeout": "await asyncio.wait_for(asyncio.get_running_loop().run_in_executor(None, self.job, count), 9)",
    "gathered": "await asyncio.gather(*[self.in_a_thread(n) for n in [count]])",
    "submit": "await asyncio.wrap_future(self.submit(count))",
    "through a helper": "await self.in_a_thread(count)",
    "sync_to_async": "await self.sync_to_async(self.job)(count)",
}
JOB = """
    from asgiref.sync import sync_to_async
    sync_to_async, pool = staticmethod(sync_to_async), concurrent.futures.ThreadPoolExecutor(1)

    def in_a_thread(self, count):
        return asyncio.get_running_loop().run_in_executor(None, self.job, count)

    def submit(self, count):
        return self.pool.submit(self.job, count)

    def job(self, count):
        time.sleep(0.1)
        {}
"""
LOCKED = "self.link = self.link or asyncio.Lock()\nasync with self.link:\n    "


@is_racy_or_not
@pytest.mark.parametrize("way", WAYS)
def test_a_stale_value_goes_to_the_job_that_is_awaited(project, way, is_racy):
    handle = f"{'' if is_racy else LOCKED}count = self.count + 1; {WAYS[way]}"
    assert kinds(project, True, handle, JOB.format("self.count = count")) == [LOST] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("options", [(), ("--predict",)])
def test_the_job_that_is_awaited_is_no_rival(project, options, is_racy):
    handle = f"if self.count < 9:\n        count = 0; {WAYS['run_in_executor']}; self.count = str(id(self)).count('')"
    handle = ("if True:\n    " if is_racy else LOCKED) + handle.replace("< 9", "is not None")
    found = kinds(project, True, handle, JOB.format("self.count = threading.get_ident()"), options)
    assert set(found) == ({CHECKED} if is_racy else set())


@is_racy_or_not
def test_a_job_that_is_left_running_is_a_rival(project, is_racy):
    start = f"{'' if is_racy else 'await '}self.in_a_thread(1)"
    handle = f"if self.items.pop() if self.items else 0:\n    if not self.count:\n        {start}\n"
    handle += "        await asyncio.sleep(0.5); self.count = 2"
    assert kinds(project, True, handle, JOB.format("self.count = count")) == [CHECKED] * is_racy


APPLICATION = """
import asyncio, httpx
from fastapi import Depends, FastAPI

app = FastAPI()

class Site:
    status = user = None

site = Site()

{}

async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
        calls = [client.get("/", params={{"user": user}}) for user in "ab"]
        if {}:
            await asyncio.gather(*calls)
        else:
            for call in calls:
                await asyncio.gather(call)

asyncio.run(main())
"""
CHECK_IN_MIDDLEWARE = """
@app.middleware("http")
async def warm(request, call_next):
    if site.status != "hot":
        response = await call_next(request)
        site.status = str(request.url)
    return response

@app.get("/")
async def index():
    await asyncio.sleep(0.1)
    site.status = "loading"
"""
STORE_IN_MIDDLEWARE = """
@app.middleware("http")
async def log_in(request, call_next):
    site.user = request.query_params["user"]
    return await call_next(request)

@app.get("/")
async def index():
    await asyncio.sleep(0.1)
    return site.user
"""
STORE_IN_DEPENDENCY = """
async def log_in(user: str):
    site.user = user
    {}

@app.get("/")
async def index(_=Depends(log_in)):
    await asyncio.sleep(0.1)
    return site.user
"""
IN_FRAMEWORKS = {
    "a check in middleware": (CHECK_IN_MIDDLEWARE, CHECKED),
    "a store in middleware": (STORE_IN_MIDDLEWARE, CLOBBERED),
    "a store in a dependency": (STORE_IN_DEPENDENCY.format("pass"), CLOBBERED),
    "one that is replaced before it returns": (STORE_IN_DEPENDENCY.format("await asyncio.sleep(0.1)"), CLOBBERED),
}


@is_racy_or_not
@pytest.mark.parametrize("name", IN_FRAMEWORKS)
def test_the_parts_of_one_request_work_together(project, name, is_racy):
    parts, kind = IN_FRAMEWORKS[name]
    project.watch(APPLICATION.format(parts, is_racy))
    assert {finding["kind"] for finding in project.findings()} == ({kind} if is_racy else set())


@is_racy_or_not
def test_a_librarys_task_is_a_rival_once_the_call_has_returned(project, is_racy):
    library = """
        import asyncio

        async def start(work, waits):
            start.task = asyncio.create_task(work)
            await asyncio.sleep(0.3 if waits else 0.01)
    """
    project.write("../site-packages/library.py", library)
    project.watch(f"""
        import asyncio, sys
        sys.path.append("../site-packages")
        from asyncio import sleep
        from library import start

        state, tries = "new", 0

        async def mark():
            global state, tries
            tries += 1
            await sleep(0.1)
            state = "failed"

        async def main():
            global state
            if state == "new" and not tries:
                await start(mark(), {not is_racy})
                await sleep(0.3)
                state = "up"

        asyncio.run(main())
    """)
    assert [finding["kind"] for finding in project.findings()] == [CHECKED] * is_racy


@is_racy_or_not
def test_a_thread_does_not_race_with_the_loop_that_it_runs(project, is_racy):
    project.watch(f"""
        import asyncio, threading

        class Settings:
            mode = 0

        settings = Settings()

        async def change():
            settings.mode = 2

        def on_a_thread(work):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()

        def run():
            old, settings.mode = settings.mode, 1
            {"on_a_thread(lambda: asyncio.run(change()))" if is_racy else "asyncio.run(change())"}
            settings.mode = old

        on_a_thread(run)
    """)
    assert [finding["kind"] for finding in project.findings()] == [LOST] * is_racy


ONLY_THE_FIRST = "if self.items and self.items.pop() and not self.count:\n    "


@is_racy_or_not
def test_a_job_that_its_task_gave_up_on_is_a_rival(project, is_racy):
    handle = f"{ONLY_THE_FIRST}with contextlib.suppress(TimeoutError):\n"
    handle += f"        await asyncio.wait_for(self.in_a_thread(1), {0.02 if is_racy else 9})\n"
    handle += "    await asyncio.sleep(0.4); self.count = 2"
    assert kinds(project, True, handle, JOB.format("self.count = count")) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize(
    "start",
    [
        "asyncio.run(self.mark())",
        "self.pool.submit(self.put, 0, 0, 5).result()",
        "self.loop.call_soon_threadsafe(self.put, 0, 0, 5)",
    ],
)
def test_what_a_job_starts_is_no_rival_of_it(project, start, is_racy):
    more = JOB.format(f"{'pass' if is_racy else start}; time.sleep(0.1); self.count = 7")
    more += "    async def mark(self): self.count = 5"
    handle = f"self.loop = asyncio.get_running_loop()\n{ONLY_THE_FIRST}await self.in_a_thread(1)\n"
    handle += "else: self.count = 3" * is_racy
    assert kinds(project, True, handle, more) == [CHECKED] * is_racy


@is_racy_or_not
def test_a_job_may_be_given_the_container_that_it_fills(project, is_racy):
    more = "def fill(self, table, key, value):\n    time.sleep(0.1)\n    table[key] = value"
    value = "self.table.get(1, 0) + 1" if is_racy else "1"
    handle = f"await asyncio.get_running_loop().run_in_executor(None, self.fill, self.table, 1, {value})"
    assert kinds(project, True, handle, more) == [LOST] * is_racy


@is_racy_or_not
def test_a_job_keeps_its_reads_past_a_future_of_its_own(project, is_racy):
    more = "def job(self, turn):\n    with turn:\n        count = self.count; time.sleep(0.05)\n"
    more += (
        "        concurrent.futures.Future().set_running_or_notify_cancel(); time.sleep(0.1); self.count = count + 1\n"
    )
    more += f"turn = {'contextlib.nullcontext' if is_racy else 'threading.Lock'}()"
    assert kinds(project, True, "await asyncio.to_thread(self.job, self.turn)", more) == [LOST] * is_racy
