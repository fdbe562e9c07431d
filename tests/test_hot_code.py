"""What is still found, and what stays silent, once sites have begun to fall asleep."""

import pytest

PROGRAM = """
import asyncio

class Request:
    def __init__(self):
        self.done = False

    async def finish(self):
        if not self.done:
            await asyncio.sleep(0)
            self.done = True

class Shared:
    def __init__(self):
        self.total, self.token, self.lock = 0, "valid", asyncio.Lock()

    async def add(self):
        total = self.total
        await asyncio.sleep(0)
        self.total = total + 1

    def is_expired(self):
        return self.token is None

    async def renew(self):
        await asyncio.sleep(0)
        self.token = object()

    async def authorise(self):
        if self.is_expired():
            await self.renew()

    async def serve(self, user):
        self.user = user
        await asyncio.sleep(0)
        return self.user

    async def authorise_once(self):
        if self.token is None:
            async with self.lock:
                if self.token is None:
                    await self.renew()

    def expire(self):
        self.token = None

async def main():
    shared = Shared()
    for number in range(3000):
        await Request().finish()
        await {call}
    shared.expire()
    await asyncio.gather(*({call} for number in range(3)))

asyncio.run(main())
"""


def kinds_found(project, call):
    project.write("hot.py", PROGRAM.format(call=call))
    run = project.awaitsan("run", "--exit-zero", "--report", "out.jsonl", "hot.py")
    assert run.returncode == 0, run.stderr
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("shared.add()", "lost-update"),
        ("shared.authorise()", "check-then-act"),
        ("shared.serve(number)", "clobbered-write"),
    ],
)
def test_a_first_race_after_thousands_of_clean_calls_is_found(project, call, kind):
    assert kinds_found(project, call) == [kind]


def test_a_recheck_that_was_never_needed_before_still_counts(project):
    assert kinds_found(project, "shared.authorise_once()") == []


def test_windows_on_objects_of_one_request_stop_being_opened(project):
    kinds_found(project, "asyncio.create_task(Request().finish())")
    assert 1000 < project.records("summary")[-1]["windows"]["crossed"] < 3000
