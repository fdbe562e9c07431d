"""A rival that waits for a lock around a window has contended for it, however the lock was taken."""

import json
import textwrap

import pytest

PROGRAM = """
import asyncio, contextlib

class Service:
    count = 0

    def __init__(self):
        self.lock = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held(self):
        async with self.lock:
            yield

    async def __aenter__(self):
        await self.lock.acquire()

    async def __aexit__(self, *error):
        self.lock.release()

    async def bump(self):
        count = self.count
        for _ in range(8):
            await asyncio.sleep(0)
        self.count = count + 1

    async def handle(self):
{handle}

    async def rival(self):
        for _ in range(4):
            await asyncio.sleep(0)
        async with {lock}:
            pass

async def main():
    service = Service()
    await asyncio.gather(service.handle(), service.rival())

asyncio.run(main())
"""
STACK = "async with contextlib.AsyncExitStack() as stack:\n    await stack.enter_async_context(self.lock)\n"
AROUND = [
    "async with self.lock: await self.bump()",
    "async with self.held(): await self.bump()",
    "async with self: await self.bump()",
    "await self.lock.acquire()\ntry: await self.bump()\nfinally: self.lock.release()",
    "await asyncio.wait_for(self.lock.acquire(), 9)\nawait self.bump()\nself.lock.release()",
    STACK + "    await self.bump()",
    "async with self.lock, asyncio.Lock(): await self.bump()",
    "async with self.lock:\n    for _ in range(20):\n        async with asyncio.Lock(): pass\n    await self.bump()",
    "async with self.lock: await asyncio.gather(self.bump())",
]
ELSEWHERE = [
    "async with self.lock: pass\nawait self.bump()",
    "async with self: pass\nawait self.bump()",
    "await self.lock.acquire()\nself.lock.release()\nawait self.bump()",
    STACK + "await self.bump()",
    "child = asyncio.create_task(self.bump())\nasync with self.lock: await child",
    "async with self.lock: child = asyncio.create_task(self.bump())\nawait child",
]


def reached(project, handle, lock):
    project.watch(PROGRAM.format(handle=textwrap.indent(handle, " " * 8), lock=lock))
    windows = json.loads(project.awaitsan("report", "out.jsonl", "--format", "coverage-json").stdout)
    return [window["reached"] for window in windows if window["function"] == "Service.bump"]


@pytest.mark.parametrize("handle", AROUND)
@pytest.mark.parametrize(("lock", "expected"), [("self.lock", "contended"), ("asyncio.Lock()", "suspended")])
def test_a_rival_contends_by_waiting_for_the_same_lock(project, handle, lock, expected):
    assert reached(project, handle, lock) == [expected]


@pytest.mark.parametrize("handle", ELSEWHERE)
def test_a_lock_that_is_not_around_the_window_proves_nothing(project, handle):
    assert reached(project, handle, "self.lock") == ["suspended"]
