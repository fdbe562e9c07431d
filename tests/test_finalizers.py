"""Code that runs as an object dies does what it would without the sanitizer."""

import pytest
from comparing import assert_same_output
from storing import ORM

DYING = """
import asyncio, sys, warnings, weakref

seen, queue = {{}}, asyncio.Queue()

def look(dying):
    seen["last"] = dying.__name__
    dying.__name__ = seen.get(dying, "looked at")
    seen[dying] = dying.__name__
    queue.put_nowait(dying)
    del seen[dying]
    queue.get_nowait()
    print(weakref.getweakrefcount(dying))

async def stream():
    yield

async def main():
    sys.set_asyncgen_hooks(finalizer=look)
    warnings._showwarnmsg = lambda message: look(message.source)
    seen["last"] = None
    {abandon}

asyncio.run(main())
"""


@pytest.mark.parametrize("options", [(), ("--predict", "--strict")])
@pytest.mark.parametrize("abandon", ["await anext(stream())", "asyncio.sleep(0)"])
def test_no_weak_reference_to_a_dying_generator_is_left_dangling(project, abandon, options):
    assert project.watch(DYING.format(abandon=abandon), *options) == "0\n"


NEVER_AWAITED = """
import asyncio, gc, sys, warnings

warnings.simplefilter("ignore")
sys.unraisablehook = lambda event: print(event.exc_type.__name__)
classes = [kind for kind in tuple.__subclasses__() if kind.__module__.startswith("awaitsan.")]
names = {kind.__name__ for kind in classes}
assert names >= {"Case", "Influence", "Condition", "Shape"}, names

for kind in classes:
    if ".analysis." not in kind.__module__:  # the collector is paused for that
        held = [asyncio.sleep(0)]
        exec("held.clear()", kind.__new__.__globals__, {"held": held})

def done():
    print("done", file=sys.stdout)

done()
"""


def test_a_finalizer_can_warn_wherever_the_collector_runs_it(project, monkeypatch):
    monkeypatch.setenv("URL", "sqlite+aiosqlite:///test.db")
    assert project.watch("import os\n" + ORM + NEVER_AWAITED) == "done\n"


CASES = {
    "the collector finds a coroutine that was never awaited while a race is judged": """
        import gc, sys, warnings

        class Counter:
            count = 0

            async def bump(self):
                count = self.count
                await asyncio.sleep(0)
                cycle = [asyncio.sleep(0)]
                cycle.append(cycle)
                del cycle
                self.count = count + 1

        async def main(counter):
            for threshold in range(1, 60):
                gc.set_threshold(threshold)
                await asyncio.gather(*[counter.bump() for _ in range(20)])

        errors = set()
        warnings.simplefilter("ignore")
        sys.unraisablehook = lambda event: errors.add(event.exc_type)
        asyncio.run(main(Counter()))
        print(errors)
    """,
    "an object that an extension may be freeing gets no weak reference": """
        import ctypes, weakref

        class Handle:
            def close(self, table):
                self.descriptor = table[self] = -1

        handle = Handle()
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(handle))
        handle.close({})
        print(weakref.getweakrefcount(handle))
        ctypes.pythonapi.PyObject_GC_Track(ctypes.py_object(handle))
    """,
    "a thread's local stores under its own key as the thread ends": """
        import sys, threading

        class Link:
            free = {}

            def name(self):
                return "db"

            def __del__(self):
                for number in range(3000):
                    self.free[self.name()] = number

        def work():
            local.link = Link()
            local.link.free[local.link.name()] = 0

        local = threading.local()
        sys.setswitchinterval(1e-5)
        sys.unraisablehook = lambda event: Link.free.update(error=1)
        for _ in range(4):
            threads = [threading.Thread(target=work) for _ in range(8)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(list(Link.free))
    """,
    "a thread's context is gone when its finalizers register callbacks": """
        import concurrent.futures, contextvars, threading

        class Session:
            def __init__(self, loop, request):
                self.loop, self.request = loop, request

            def __del__(self):
                concurrent.futures.Future().add_done_callback(print)
                seen.add(repr(self.request.get(None)))
                self.loop.call_soon_threadsafe(int)

        def work(loop, session, request):
            loop.call_soon_threadsafe(int)
            request.set(["request"])
            session.set(Session(loop, request))

        async def main():
            for number in range(50):  # their hashes decide which is freed first
                variables.append([contextvars.ContextVar(f"{name}{number}") for name in "ab"])
                thread = threading.Thread(target=work, args=(asyncio.get_running_loop(), *variables[-1]))
                thread.start(), thread.join()

        seen, variables = set(), []
        asyncio.run(main())
        print(seen - {"['request']"})
    """,
    "a generator that outlives its loop lets go of its locals": """
        class Log:
            def __del__(self):
                print("flushed")

        async def rows():
            log = Log()
            yield log is None

        async def first(feed):
            return await anext(feed)

        loop, feed = asyncio.new_event_loop(), rows()
        loop.run_until_complete(first(feed))
        loop.close()
        del feed
        print("end")
    """,
    "so does one that is left until the exit": """
        import os

        class Log:
            def __del__(self, write=os.write):
                write(1, b"flushed")

        async def rows():
            log = Log()
            yield log is None

        async def first(feed):
            return await anext(feed)

        feed, loop = rows(), asyncio.new_event_loop()
        loop._asyncgen_finalizer_hook = id  # as if it had stopped, and never ran the clean-up that it is given
        loop.run_until_complete(first(feed))
        del feed
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_a_finalizer_does_what_it_would(project, monkeypatch, case):
    environment = project.environment
    monkeypatch.setattr(project, "environment", lambda: environment(PYTHONMALLOC="debug"))
    assert_same_output(project, CASES[case], ("default", "switchable", "ordered"))


def test_calls_that_never_end_do_not_pile_up(project):
    printed = project.watch("""
        import asyncio, sys, weakref

        class Part:
            pass

        async def stubborn(part):
            try:
                await asyncio.sleep(0)
            finally:
                await asyncio.sleep(0)

        async def main():
            sys.unraisablehook, parts = id, weakref.WeakSet()
            for _ in range(100_000):
                parts.add(part := Part())
                stubborn(part).send(None)
            print(len(parts))

        asyncio.run(main())
    """)
    assert int(printed) < 50_000


def test_a_long_chain_of_tasks_or_a_deep_key_overflows_no_stack(project):
    printed = project.watch("""
        import asyncio, threading

        class Poller:
            async def poll(self, rounds):
                self.error = None
                if rounds:
                    await asyncio.create_task(self.poll(rounds - 1))

        def work():
            for rounds in (30_000, 1):
                asyncio.run(Poller().poll(rounds))
            key, table = (), {}
            for number in range(2000):
                key = number, key
            table[key] = Poller.poll
            print(len(table))

        threading.stack_size(256 << 10)
        threading.Thread(target=work).start()
    """)
    assert printed == "1\n"
