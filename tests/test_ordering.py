"""What orders two actors, and what `--predict` and `--strict` say when nothing does.

In every case `early` updates a counter and `late` updates it afterwards, so no race ever happens. They take
turns through a file, which awaitsan cannot see: only the primitive under test can show that they are ordered.
A line that starts with `+` is only in the ordered program, and one with `-` only in its unordered twin.
"""

import textwrap

import pytest

CASE = """\
import asyncio, concurrent.futures, pathlib, queue, socket, threading, time
import {library}

turn = pathlib.Path(__name__ + ".turn")

class Box:
    def __init__(self):
        self.{name} = 0

box = Box()

async def update():
    before = box.{name}
    await {library}.sleep(0)
    box.{name} = before + 1

async def early():
    await update()
    turn.touch()

async def wait_for_turn():
    while not turn.exists():
        await {library}.sleep(0)

async def late():
    await wait_for_turn()
    await update()

def early_sync():
    box.{name} += 1
    turn.touch()

def late_sync():
    while not turn.exists():
        time.sleep(0.001)
    box.{name} += 1

def late_callback(done):
    if turn.exists():
        late_sync()
        done.set()
    else:
        asyncio.get_running_loop().call_soon(late_callback, done)

async def main():
{body}
    assert box.{name} == 2
"""

BOTH = {
    "asyncio": "await asyncio.gather(one(), two())",
    "trio": "async with trio.open_nursery() as group:\n    group.start_soon(one)\n    group.start_soon(two)",
    "anyio": "async with anyio.create_task_group() as group:\n    group.start_soon(one)\n    group.start_soon(two)",
}
LOOP = "loop = asyncio.get_running_loop()"
POOL = f"{LOOP}; pool = concurrent.futures.ThreadPoolExecutor(1)"


def spawn(start, finish="pass"):
    """What comes before a spawn is ordered before the child."""
    return f"+await early()\n{start}\n-await early()\n{finish}"


def join(start, finish):
    """What comes after a join is ordered after the child."""
    return f"{start}\n-await late()\n{finish}\n+await late()"


def group_spawn(opener, start):
    return f"async with {opener} as group:\n+    await early()\n    {start}\n-    await early()"


def group_join(opener, start):
    return join(f"async with {opener} as group:\n    {start}", "").replace("-await", "-    await")


def two_tasks(library, setup, one, two):
    return f"{setup}\nasync def one():\n{one}\nasync def two():\n{two}\n{BOTH[library]}"


def signal(library, setup, send, receive):
    """A signal orders only what came before it."""
    one = f"+    await early()\n    {send}\n-    await early()"
    return two_tasks(library, setup, one, f"    {receive}\n    await late()")


def mutex(library, make, twin=None):
    """The twin takes two different locks, or one `twin` that admits both tasks."""
    setup = f"+a = b = {make}\n" + (f"-a = b = {twin}" if twin else f"-a, b = {make}, {make}")
    one = "    async with a:\n        await early()"
    two = "    await wait_for_turn()\n    async with b:\n        await late()"
    return two_tasks(library, setup, one, two)


def notify(library):
    """The waiter is started first, and neither update holds the condition's lock."""
    one = "    async with c:\n        await c.wait()\n    await late()"
    two = f"""\
    for _ in range(20):
        await {library}.sleep(0)
+    await early()
    async with c:
        c.notify_all()
-    await early()"""
    return two_tasks(library, f"c = {library}.Condition()", one, two)


def thread_signal(setup, send, receive):
    work = f"def work():\n+    early_sync()\n    {send}\n-    early_sync()"
    return f"{setup}\n{work}\nt = threading.Thread(target=work); t.start()\n{receive}\nawait late()\nt.join()"


def thread_mutex(make):
    return f"""\
+a = b = {make}
-a, b = {make}, {make}
def work():
    while not turn.exists():
        time.sleep(0.001)
    with b:
        late_sync()
t = threading.Thread(target=work); t.start()
with a:
    await early()
t.join()"""


def shared_cases(library):
    """The primitives that all three libraries spell alike."""
    return {
        "event": signal(library, f"e = {library}.Event()", "e.set()", "await e.wait()"),
        "semaphore_as_signal": signal(library, f"s = {library}.Semaphore(0)", "s.release()", "await s.acquire()"),
        "lock": mutex(library, f"{library}.Lock()"),
        "condition": mutex(library, f"{library}.Condition()"),
        "condition_notify": notify(library),
        "semaphore": mutex(library, f"{library}.Semaphore(1)", f"{library}.Semaphore(2)"),
    }


def structured_cases(library, opener, channel):
    """The primitives that trio and anyio have in common."""
    in_thread = f"await {library}.to_thread.run_sync"
    return shared_cases(library) | {
        "group_spawn": group_spawn(opener, "group.start_soon(late)"),
        "group_join": group_join(opener, "group.start_soon(early)"),
        "group_start": "async def child(task_status):\n+    await early()\n    task_status.started()\n"
        f"-    await early()\nasync with {opener} as group:\n    await group.start(child)\n    await late()",
        "channel": signal(library, f"tx, rx = {channel}(1)", "await tx.send(1)", "await rx.receive()"),
        "unbuffered_channel": signal(library, f"tx, rx = {channel}(0)", "await tx.send(1)", "await rx.receive()"),
        "channel_closed": signal(library, f"tx, rx = {channel}(1)", "tx.close()", "async for _ in rx: pass"),
        "limiter": mutex(library, f"{library}.CapacityLimiter(1)", f"{library}.CapacityLimiter(2)"),
        "to_thread_spawn": f"async with {opener} as group:\n+    await early()\n-    group.start_soon(early)\n"
        f"    {in_thread}(late_sync)",
        "to_thread_join": f"async with {opener} as group:\n-    group.start_soon(late)\n"
        f"    {in_thread}(early_sync)\n+    await late()",
    }


TASK = "t = asyncio.create_task(early())"
CASES = {
    "asyncio": shared_cases("asyncio")
    | {
        "create_task": spawn("t = asyncio.create_task(late())", "await t"),
        "await_task": join(TASK, "await t"),
        "gather": join("g = asyncio.gather(early(), asyncio.sleep(0))", "await g"),
        "wait": join(TASK, "await asyncio.wait([t])"),
        "wait_for": join(TASK, "await asyncio.wait_for(t, 100)"),
        "shield": join(TASK, "await asyncio.shield(t)"),
        "as_completed": join(TASK, "for each in asyncio.as_completed([t]): await each"),
        "group_spawn": group_spawn("asyncio.TaskGroup()", "group.create_task(late())"),
        "group_join": group_join("asyncio.TaskGroup()", "group.create_task(early())"),
        "future": signal("asyncio", f"{LOOP}; f = loop.create_future()", "f.set_result(1)", "await f"),
        "queue": signal("asyncio", "q = asyncio.Queue()", "await q.put(1)", "await q.get()"),
        "queue_join": signal("asyncio", "q = asyncio.Queue(); q.put_nowait(1)", "q.task_done()", "await q.join()"),
        "call_soon": spawn(f"{LOOP}; e = asyncio.Event(); loop.call_soon(late_callback, e)", "await e.wait()"),
        "call_later": spawn(f"{LOOP}; e = asyncio.Event(); loop.call_later(0.001, late_callback, e)", "await e.wait()"),
        "done_callback": "e = asyncio.Event()\n+t = asyncio.create_task(early())\n"
        "-t = asyncio.create_task(asyncio.sleep(0))\nt.add_done_callback(lambda _: late_callback(e))\n"
        "-await early()\nawait e.wait()",
        "to_thread_spawn": spawn("t = asyncio.create_task(asyncio.to_thread(late_sync))", "await t"),
        "to_thread_join": join("t = asyncio.create_task(asyncio.to_thread(early_sync))", "await t"),
        "executor_spawn": spawn(f"{LOOP}; f = loop.run_in_executor(None, late_sync)", "await f"),
        "executor_join": join(f"{POOL}; f = loop.run_in_executor(pool, early_sync)", "await f"),
        "executor_join_of_ended_job": join(
            f"{POOL}; job = pool.submit(early_sync)\nwhile 'finished' not in repr(job): time.sleep(0.001)\n"
            "f = asyncio.wrap_future(job)",
            "await f",
        ),
        "executor_join_in_unwatched_code": join(
            f"{POOL}; job = pool.submit(early_sync)\nwhile 'finished' not in repr(job): time.sleep(0.001)\n"
            "exec('async def wait(job): await asyncio.wrap_future(job)', globals())",
            "await asyncio.create_task(wait(job))",
        ),
        "executor_submit": spawn(f"{POOL}; f = pool.submit(late_sync)", "f.result()"),
        "executor_result": join(f"{POOL}; f = pool.submit(early_sync)", "f.result()"),
        "thread_start": spawn("t = threading.Thread(target=late_sync); t.start()", "t.join()"),
        "thread_join": join("t = threading.Thread(target=early_sync); t.start()", "t.join()"),
        "thread_event": thread_signal("e = threading.Event()", "e.set()", "e.wait()"),
        "thread_queue": thread_signal("q = queue.Queue()", "q.put(1)", "q.get()"),
        "thread_socket": thread_signal("a, b = socket.socketpair()", "a.sendall(b'.')", "b.recv(1)")
        + "\na.close(); b.close()",
        "thread_lock": thread_mutex("threading.Lock()"),
        "thread_rlock": thread_mutex("threading.RLock()"),
        "call_soon_threadsafe": thread_signal(
            f"{LOOP}; e = asyncio.Event()", "loop.call_soon_threadsafe(e.set)", "await e.wait()"
        ),
    },
    "trio": structured_cases("trio", "trio.open_nursery()", "trio.open_memory_channel"),
    "anyio": structured_cases("anyio", "anyio.create_task_group()", "anyio.create_memory_object_stream"),
}
RUNNERS = {
    "asyncio": ("asyncio", "asyncio.run(main())"),
    "uvloop": ("asyncio", "import uvloop; uvloop.run(main())"),
    "trio": ("trio", "trio.run(main)"),
    "anyio-asyncio": ("anyio", "anyio.run(main)"),
    "anyio-trio": ("anyio", "anyio.run(main, backend='trio')"),
}


def write_cases(project, runner):
    """Write each case and its twin as modules, and a `main.py` that runs them all. Return the twins' names."""
    library, run = RUNNERS[runner]
    driver = [f"import {library}"]
    for case, body in CASES[library].items():
        for name, kept, dropped in ((f"ordered_{case}", "+", "-"), (f"unordered_{case}", "-", "+")):
            lines = [line.removeprefix(kept) for line in body.splitlines() if not line.startswith(dropped)]
            indented = textwrap.indent("\n".join(lines), "    ")
            project.write(f"{name}.py", CASE.format(library=library, name=name, body=indented))
            driver += [f"from {name} import main", run]
    project.write("main.py", "\n".join([*driver, "print('finished')"]))
    return {f"unordered_{case}" for case in CASES[library]}


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("options", "verdicts"),
    [
        ("--predict", {("lost-update", "predicted")}),
        ("--strict", {("data-race", "observed")}),
        ("--predict --strict", {("lost-update", "predicted"), ("data-race", "observed")}),
    ],
    ids=["predict", "strict", "both"],
)
def test_only_the_unordered_twin_of_each_primitive_is_reported(project, runner, options, verdicts):
    twins = write_cases(project, runner)
    result = project.awaitsan("run", *options.split(), "--report", "out.jsonl", "main.py")
    findings = project.findings()
    reported = {finding["state"].rpartition(".")[2] for finding in findings}

    assert result.stdout == "finished\n", result.stderr[-3000:]
    false_alarms, misses = sorted(reported - twins), sorted(twins - reported)
    assert not (false_alarms or misses), f"false alarms: {false_alarms}\nmisses: {misses}"
    assert {(finding["kind"], finding["evidence"]) for finding in findings} <= verdicts
    assert result.returncode == 66


def test_unordered_tasks_that_never_collide_are_silent_by_default(project):
    write_cases(project, "asyncio")
    result = project.awaitsan("run", "--report", "out.jsonl", "main.py")

    assert (result.returncode, result.stdout, project.findings()) == (0, "finished\n", []), result.stderr


NEAR_MISS = """\
import asyncio
import sys
import bank

async def deposit_later(account):
    for _ in range(5):
        await asyncio.sleep(0)
    await account.deposit(1)

async def near_miss():
    account = bank.Account()
    await asyncio.gather(account.deposit(1), deposit_later(account))
    return account.balance

print(asyncio.run(near_miss()))
if "collide" in sys.argv:
    print(asyncio.run(bank.race()))
"""


def test_a_prediction_says_that_it_is_one(project):
    project.write("main.py", NEAR_MISS)
    result = project.awaitsan("run", "--predict", "--report", "out.jsonl", "main.py")

    assert (result.returncode, result.stdout) == (66, "2\n"), result.stderr
    assert [finding["evidence"] for finding in project.findings()] == ["predicted"]
    assert "predict" in result.stderr.lower()


def test_a_prediction_that_comes_true_is_the_same_finding_with_better_evidence(project):
    project.write("main.py", NEAR_MISS)
    result = project.awaitsan("run", "--predict", "--report", "out.jsonl", "main.py", "collide")
    records = project.records("finding")

    assert result.stdout == "2\n1\n", result.stderr
    assert (records[0]["evidence"], records[-1]["evidence"]) == ("predicted", "observed")
    assert len({record["fingerprint"] for record in records}) == 1


ONE_CALL_AT_A_TIME = """\
import asyncio
import bank

async def locked_deposit(account):
    async with asyncio.Lock():
        await account.deposit(1)

async def main():
    account = bank.Account()
    await asyncio.create_task({call})
    await asyncio.create_task({call})

asyncio.run(main())
"""


def test_predict_closes_with_exposed_windows_that_fail_nothing(project):
    project.write("main.py", ONE_CALL_AT_A_TIME.format(call="account.deposit(1)"))
    result = project.awaitsan("run", "--predict", "--report", "out.jsonl", "main.py")

    assert (result.returncode, project.findings()) == (0, []), result.stderr
    assert "exposed" in result.stderr.lower()
    assert "Account.balance" in result.stderr
    assert "Account.deposit" in result.stderr


@pytest.mark.parametrize(
    ("options", "call"),
    [(["--predict"], "locked_deposit(account)"), ([], "account.deposit(1)")],
    ids=["under a lock", "without predict"],
)
def test_a_window_is_not_listed_as_exposed(project, options, call):
    project.write("main.py", ONE_CALL_AT_A_TIME.format(call=call))
    result = project.awaitsan("run", *options, "main.py")

    assert result.returncode == 0, result.stderr
    assert "Account.balance" not in result.stderr
