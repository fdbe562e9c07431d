"""`--provoke` lengthens suspensions that the program already has, and changes nothing else."""

import re

import pytest

RUNNERS = {
    "asyncio": ("asyncio", "asyncio.run(main())"),
    "uvloop": ("asyncio", "import uvloop; uvloop.run(main())"),
    "trio": ("trio", "trio.run(main)"),
}
PRELUDE = """\
import {library} as library
import {library}

class Account:
    balance = 0

    async def deposit(self, wait):
        before = self.balance
        await wait()
        self.balance = before + 1

account = Account()

async def checkpoint():
    await library.sleep(0)

async def after_some_steps(function, *arguments):
    for _ in range(5):
        await checkpoint()
    await function(*arguments)

async def together(*calls):
    if library.__name__ == "trio":
        async with library.open_nursery() as nursery:
            for call in calls:
                nursery.start_soon(*call)
    else:
        await library.gather(*(function(*arguments) for function, *arguments in calls))
"""
NEAR_MISS = """
async def main():
    await together((account.deposit, checkpoint), (after_some_steps, account.deposit, checkpoint))
    print(account.balance)
"""
PROVOKE = ("--provoke", "--seed", "1")

on_every_loop = pytest.mark.parametrize("runner", RUNNERS)


def run(project, runner, body, *options):
    library, start = RUNNERS[runner]
    project.write("main.py", f"{PRELUDE.format(library=library)}{body}\n{start}\n")
    (project.root / "out.jsonl").unlink(missing_ok=True)
    return project.awaitsan("run", *options, "--report", "out.jsonl", "main.py")


def assert_silent(project, result, stdout):
    assert (result.returncode, result.stdout, project.findings()) == (0, stdout, []), result.stderr


@on_every_loop
def test_a_near_miss_becomes_an_observed_finding(project, runner):
    assert_silent(project, run(project, runner, NEAR_MISS), "2\n")

    result = run(project, runner, NEAR_MISS, *PROVOKE)

    assert (result.returncode, result.stdout) == (66, "1\n"), result.stderr
    assert [(each["kind"], each["evidence"]) for each in project.findings()] == [("lost-update", "observed")]


def test_the_given_seed_is_printed(project):
    result = run(project, "asyncio", NEAR_MISS, "--provoke", "--seed", "48213")

    assert re.search(r"seed\W+48213", result.stderr), result.stderr


def test_a_chosen_seed_is_printed_and_repeats_the_run(project):
    result = run(project, "asyncio", NEAR_MISS, "--provoke")
    fingerprints = [finding["fingerprint"] for finding in project.findings()]
    seed = re.search(r"seed\W+(\d+)", result.stderr)
    assert seed, result.stderr

    again = run(project, "asyncio", NEAR_MISS, "--provoke", "--seed", seed[1])

    assert again.stdout == result.stdout
    assert [finding["fingerprint"] for finding in project.findings()] == fingerprints


@on_every_loop
def test_an_await_that_never_suspends_is_not_made_to(project, runner):
    body = """
async def ready():
    pass

async def main():
    await together((account.deposit, ready), (account.deposit, ready))
    print(account.balance)
"""
    assert_silent(project, run(project, runner, body, *PROVOKE), "2\n")


@on_every_loop
def test_a_window_under_a_lock_stays_correct(project, runner):
    body = """
async def deposit(lock):
    async with lock:
        await account.deposit(checkpoint)

async def main():
    lock = library.Lock()
    await together((deposit, lock), (after_some_steps, deposit, lock))
    print(account.balance)
"""
    assert_silent(project, run(project, runner, body, *PROVOKE), "2\n")


@on_every_loop
def test_a_timeout_still_ends_a_wait_inside_a_window(project, runner):
    limit, error = ("trio.fail_after", "trio.TooSlowError") if runner == "trio" else ("asyncio.timeout", "TimeoutError")
    body = f"""
async def main():
    try:
        {"with" if runner == "trio" else "async with"} {limit}(0.01):
            await account.deposit(library.Event().wait)
    except {error}:
        print("timed out", account.balance)
"""
    assert_silent(project, run(project, runner, body, *PROVOKE), "timed out 0\n")


@pytest.mark.parametrize("runner", ["asyncio", "uvloop"])
def test_a_task_cancelled_during_the_added_delay_does_not_write(project, runner):
    body = """
async def main():
    task = asyncio.create_task(account.deposit(checkpoint))
    for _ in range(5):
        await checkpoint()
    task.cancel()
    await asyncio.wait([task])
    print(task.cancelled(), account.balance)
"""
    assert_silent(project, run(project, runner, body, *PROVOKE), "True 0\n")


def test_a_trio_scope_cancelled_during_the_added_delay_stops_its_task(project):
    body = """
async def deposit_then_wait():
    try:
        await account.deposit(checkpoint)
        await trio.sleep_forever()
    except trio.Cancelled:
        print("cancelled")
        raise

async def main():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(deposit_then_wait)
        for _ in range(5):
            await checkpoint()
        nursery.cancel_scope.cancel()
"""
    assert_silent(project, run(project, "trio", body, *PROVOKE), "cancelled\n")


@on_every_loop
def test_an_error_from_the_lengthened_await_reaches_the_caller(project, runner):
    body = """
async def refuse():
    await checkpoint()
    raise PermissionError("refused")

async def main():
    try:
        await account.deposit(refuse)
    except PermissionError as error:
        print(error, account.balance)
"""
    assert_silent(project, run(project, runner, body, *PROVOKE), "refused 0\n")
