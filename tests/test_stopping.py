"""One task stops a worker, which tidies up as it ends. Any other writer in that time is a rival."""

import pytest
from handlers import CHECKED, is_racy_or_not

SERVICE = """
import asyncio, contextlib, enum

State = enum.Enum("State", "RUNNING CANCELLED STOPPED")

class Service:
    def start(self):
        self.state, self.quit, self.ended = State.RUNNING, asyncio.Event(), asyncio.Event()
        self.workers = [asyncio.create_task(self.work()) for _ in range(2)]
        self.worker = self.workers[0]
        if {by_callback}: self.worker.add_done_callback(self.tidy)

    async def work(self):
        try:
            await self.quit.wait()
        finally:
            if not {by_callback}: self.tidy()

    def tidy(self, worker=None):
        self.state = State.CANCELLED
        self.ended.set()

    async def meddle(self):
        if {is_racy}: self.tidy()

    async def stop(self):
        if self.state is State.RUNNING:
            {wait}
            await asyncio.sleep(0)
            {act}

async def main():
    service = Service()
    service.start()
    await asyncio.sleep(0)
    await asyncio.gather(service.stop(), service.meddle())
    print(service.state.name)

asyncio.run(main())
"""
CANCEL, STOPPED = "self.worker.cancel(); ", "self.state = State.STOPPED"
AFTER_CANCELLING = [
    CANCEL + "await asyncio.wait([self.worker])",
    CANCEL + "await asyncio.gather(self.worker, return_exceptions=True)",
    CANCEL + "await self.ended.wait()",
]
AFTER_ASKING = [
    "self.quit.set(); await asyncio.gather(*self.workers)",
    "self.quit.set(); await asyncio.wait(self.workers, timeout=9)",
    "self.quit.set(); await asyncio.wait_for(asyncio.shield(asyncio.gather(*self.workers)), 9)",
]


def kinds(project, wait, act=STOPPED, options=(), is_racy=False, by_callback=False):
    printed = project.watch(SERVICE.format(wait=wait, act=act, is_racy=is_racy, by_callback=by_callback), *options)
    assert printed == "STOPPED\n"
    return [finding["kind"] for finding in project.findings()]


@is_racy_or_not
@pytest.mark.parametrize("wait", AFTER_CANCELLING + AFTER_ASKING)
def test_what_a_worker_leaves_may_be_stored_over(project, wait, is_racy):
    assert kinds(project, wait, is_racy=is_racy) == [CHECKED] * is_racy


@is_racy_or_not
@pytest.mark.parametrize("wait", AFTER_CANCELLING)
def test_so_may_what_its_callback_leaves(project, wait, is_racy):
    assert kinds(project, wait, is_racy=is_racy, by_callback=True) == [CHECKED] * is_racy


@pytest.mark.parametrize("by_callback", [False, True])
def test_a_worker_that_ends_by_itself_is_a_rival(project, by_callback):
    assert kinds(project, "self.quit.set(); await self.ended.wait()", by_callback=by_callback) == [CHECKED]


@pytest.mark.parametrize("wait", AFTER_ASKING)
def test_what_a_worker_stores_as_part_of_its_work_counts(project, wait):
    source = SERVICE.replace("finally:", "finally: pass\n        if True:")
    project.watch(source.format(wait=wait, act=STOPPED, is_racy=False, by_callback=False))
    assert [finding["kind"] for finding in project.findings()] == [CHECKED]


def test_a_value_from_before_the_end_is_still_stale(project):
    wait = f"old = self.state; {AFTER_CANCELLING[0]}"
    assert kinds(project, wait, "self.state = State(old.value + 2)") == ["lost-update"]


@pytest.mark.parametrize("by_callback", [False, True])
def test_nothing_is_predicted_either(project, by_callback):
    assert kinds(project, AFTER_CANCELLING[0], options=["--predict"], by_callback=by_callback) == []
