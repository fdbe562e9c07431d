"""A verdict does not depend on how long the process has run."""

import pytest
from handlers import kinds

PROGRAM = """
import asyncio, contextlib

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
        self.members, self.pending = [0], {{}}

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

    async def broadcast(self, number):
        if number == 2:
            self.members.append(number)
        for _ in self.members:
            await asyncio.sleep(0)

    def enrol(self):
        self.pending["reply"] = True

    def forget(self):
        del self.pending["reply"]

    def count(self):
        self.members.sort()

    def expire(self):
        self.token = None

async def ask(shared):
    shared.enrol()
    await asyncio.sleep(0)
    with contextlib.suppress(KeyError):
        shared.forget()

async def report(shared):
    if shared.members is not None:
        await asyncio.sleep(0)
        with contextlib.suppress(Exception):
            shared.count()
    if shared.token is None:
        shared.members = None

async def main():
    shared = Shared()
    for number in range(3000):
        await Request().finish()
        await {call}
    shared.expire()
    await asyncio.gather(*({call} for number in range(3)))

asyncio.run(main())
"""


FRAMEWORK = """
import asyncio, importlib, pathlib

STEP = "async def step{{}}(request):\\n    n = request.n\\n    await asyncio.sleep(0)\\n    request.n = n + 1\\n"
pathlib.Path("steps.py").write_text("import asyncio\\n" + "".join(map(STEP.format, range({sites}))))
importlib.invalidate_caches()
import steps

class Request:
    n = 0

async def main():
    for _ in range({rounds}):
        request = Request()
        for number in range({sites}):
            await getattr(steps, f"step{{number}}")(request)
    for _ in range({races}):
        request = Request()
        await asyncio.gather(steps.step0(request), steps.step0(request))

asyncio.run(main())
"""


def kinds_found(project, call):
    project.write("hot.py", PROGRAM.format(call=call))
    return run_hot(project)


def run_hot(project):
    run = project.awaitsan("run", "--exit-zero", "--report", "out.jsonl", "hot.py")
    assert run.returncode == 0, run.stderr
    return [finding["kind"] for finding in project.findings()]


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("shared.add()", "lost-update"),
        ("shared.authorise()", "check-then-act"),
        ("shared.serve(number)", "clobbered-write"),
        ("shared.broadcast(number)", "mutated-during-iteration"),
        ("ask(shared)", "clobbered-write"),
        ("report(shared)", "check-then-act"),
    ],
)
def test_a_first_race_after_thousands_of_clean_calls_is_found(project, call, kind):
    assert kinds_found(project, call) == [kind]


def test_a_recheck_that_was_never_needed_before_still_counts(project):
    assert kinds_found(project, "shared.authorise_once()") == []


def test_each_of_the_many_sites_of_a_framework_stays_watched(project):
    project.write("hot.py", FRAMEWORK.format(sites=20, rounds=3000, races=1))
    assert run_hot(project) == ["lost-update"]


CHANGED_UNSEEN = """
import asyncio

class Hub:
    def __init__(self):
        self.jobs, self.is_busy, self.lock = {{}}, False, asyncio.Lock()

    def claim(self):
        if "job" not in self.jobs:
            self.jobs["job"] = True

    def mark(self):
        if not self.is_busy:
            self.is_busy = True

    def drop_any(self):
        self.jobs.popitem()

    def unwatched(self, statement):
        exec(statement)

async def earlier(hub):
    for _ in range({rounds}):
        hub.{write}()
        hub.{undo}

async def rely(hub):
    async with hub.lock:
        await asyncio.sleep(0)
        assert {assumption}

async def disturb(hub):
    async with {lock}:
        hub.{write}()

async def main():
    hub = Hub()
    await asyncio.create_task(earlier(hub))
    await asyncio.gather(rely(hub), disturb(hub), return_exceptions=True)

asyncio.run(main())
"""


@pytest.mark.parametrize("rounds", [0, 3])
@pytest.mark.parametrize(("lock", "kinds"), [("asyncio.Lock()", ["failed-use"]), ("hub.lock", [])])
@pytest.mark.parametrize(
    ("write", "undo", "assumption"),
    [
        ("claim", "drop_any()", "'job' not in hub.jobs"),
        ("claim", "drop_any()", "not hub.jobs"),
        ("claim", "unwatched('self.jobs.clear()')", "'job' not in hub.jobs"),
        ("mark", "unwatched('self.is_busy = False')", "not hub.is_busy"),
    ],
)
def test_a_store_is_judged_by_what_it_replaces_and_not_by_the_last_one_seen(
    project, write, undo, assumption, lock, kinds, rounds
):
    project.watch(CHANGED_UNSEEN.format(**locals()))
    assert [finding["kind"] for finding in project.findings()] == kinds


@pytest.mark.parametrize("stand_in", ["lambda self: 1", "property(lambda self: 1)"])
@pytest.mark.parametrize("is_racy", [True, False])
def test_a_patch_of_a_class_that_has_been_undone_hides_nothing(project, stand_in, is_racy):
    project.watch(f"""
        import asyncio
        from unittest import mock

        class Client:
            hook = None

        async def load(client):
            if client.hook is None:
                await asyncio.sleep(0)
                client.hook = object()

        async def main(client):
            with mock.patch.object(Client, "hook", {stand_in}):
                await load(client)
            await asyncio.gather(load(client), load({"client" if is_racy else "Client()"}))

        asyncio.run(main(Client()))
    """)
    assert [finding["kind"] for finding in project.findings()] == ["check-then-act"] * is_racy


@pytest.mark.parametrize("is_racy", [True, False])
@pytest.mark.parametrize(
    "window", ["async with Increment(): await busy()", "note = {}; fill(note); await busy(); use(note)"]
)
def test_a_value_in_an_object_with_no_weak_reference_outlasts_other_work(project, window, is_racy):
    project.watch(
        f"""
        import asyncio

        count, kept = 0, []

        class Increment:
            __slots__ = ("old",)

            async def __aenter__(self):
                self.old = count

            async def __aexit__(self, *error):
                global count
                count = self.old + 1

        def fill(note):
            note["old"] = count

        def use(note):
            global count
            count = note["old"] + 1

        async def busy():
            await asyncio.sleep(0)
            for key in range(20_000):
                kept.append({{}})
                kept[-1][key] = True

        async def handle():
            {window}

        async def main():
            {"await asyncio.gather(handle(), handle())" if is_racy else "await handle(); await handle()"}

        asyncio.run(main())
        """
    )
    assert [finding["kind"] for finding in project.findings()] == ["lost-update"] * is_racy


@pytest.mark.parametrize(
    ("keys", "use", "findings", "forgotten"),
    [
        (9, "table[0]", 1, 0),
        (9000, "table[0]", 0, 1),
        (9000, "table.get(0)", 0, 0),
        (9000, "raise KeyError", 0, 0),
    ],
)
def test_an_error_whose_cause_may_have_been_forgotten_is_counted(project, keys, use, findings, forgotten):
    project.watch(f"""
        import asyncio

        async def use(table):
            await asyncio.sleep(0)
            {use}

        async def handle(table):
            await use(table)

        async def empty(table):
            for key in range({keys}):
                del table[key]

        async def main(table):
            await asyncio.gather(handle(table), empty(table), return_exceptions=True)

        asyncio.run(main(dict.fromkeys(range({keys}))))
    """)
    assert (len(project.findings()), project.records("summary")[-1]["forgotten"]) == (findings, forgotten)


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("if self.link is None: await work(); self.down(DEPTH, self.connect)", ["check-then-act"]),
        ("count = self.count; await work(); self.relay(DEPTH, count + 1)", ["lost-update"]),
        ("count = self.down(DEPTH, lambda: self.count); await work(); self.count = count + 1", ["lost-update"]),
        ("if not self.link: await work(); self.down(DEPTH, lambda: self.link) or self.connect()", []),
    ],
)
@pytest.mark.parametrize("depth", [1, 60])
def test_the_depth_of_plain_calls_changes_no_verdict(project, depth, window, expected):
    more = """
    def down(self, depth, last): return self.down(depth - 1, last) if depth else last()
    def relay(self, depth, count): self.relay(depth - 1, count) if depth else self.put(0, 0, count)
    def connect(self): self.link = object()
    """
    assert kinds(project, True, window.replace("DEPTH", str(depth)), more) == expected


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize(
    ("stand_in", "states"),
    [
        ("lambda self: mine.get(), lambda self, count: mine.set(count)", []),
        ("lambda self: self.kept, lambda self, count: setattr(self, 'kept', count)", ["Client.kept"]),
    ],
)
def test_a_property_that_a_class_is_given_later_is_no_location(project, stand_in, states, is_warm):
    project.watch(f"""
        import asyncio, contextvars

        class Client:
            count = kept = 0

        async def bump(client):
            count = client.count
            await asyncio.sleep(0)
            client.count = count + 1

        async def main(client):
            if {is_warm}:
                await bump(client)
            Client.count = property({stand_in})
            await asyncio.gather(bump(client), bump(client))

        mine = contextvars.ContextVar("mine", default=0)
        asyncio.run(main(Client()))
    """)
    assert [finding["state"] for finding in project.findings()] == states


@pytest.mark.parametrize(
    ("key", "rivals", "other_keys", "findings", "forgotten"),
    [
        ("len(users)", 1, 9, 1, 0),
        ("len(users)", 1, 9000, 1, 0),
        ("len(users)", 5, 9, 1, 0),
        ("len(users)", 5, 9000, 0, 1),
        ("len(users) * 0 + id(name)", 5, 9000, 0, 0),
    ],
)
def test_a_next_key_that_another_task_took_is_found_or_counted(project, key, rivals, other_keys, findings, forgotten):
    project.watch(f"""
        import asyncio
        users, cache = {{}}, {{}}

        async def register(name, gate):
            number = {key}
            await gate.wait()
            users[number] = name

        async def fill():
            for key in range({other_keys}):
                cache[key] = cache.get(key, 0) + 1

        async def main():
            slow, quick = asyncio.Event(), asyncio.Event()
            waiting = asyncio.create_task(register(object(), slow))
            quick.set()
            for name in range({rivals}):
                await asyncio.create_task(register(name, quick))
            await asyncio.create_task(fill())
            slow.set()
            await waiting

        asyncio.run(main())
    """)
    assert (len(project.findings()), project.records("summary")[-1]["forgotten"]) == (findings, forgotten)


@pytest.mark.parametrize(
    ("rival", "is_counted"),
    [
        ("put(table, 0)", True),
        ("del table[0]", True),
        ("table.clear()", True),
        ("table[0] = 1", False),
        ("print(table[0])", False),
    ],
)
@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_dropped_store_is_counted_once_another_task_may_have_hit_it(project, rival, is_counted, is_in_time):
    project.watch(
        f"""
        import asyncio

        is_done = asyncio.Event()

        def put(table, key):
            table[key] = object()

        async def fill(table):
            for key in range(40_000):
                put(table, key)
            if {is_in_time}: await is_done.wait()

        async def meddle(table):
            {rival}
            is_done.set()

        async def main(table):
            await asyncio.gather(asyncio.sleep(0, asyncio.create_task(fill(table))), meddle(table))

        asyncio.run(main({{}}))
        """
    )
    assert bool(project.records("summary")[-1]["forgotten"]) == (is_counted and is_in_time)
