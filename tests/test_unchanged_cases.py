"""Programs that could notice the sanitizer print the same with it as without it."""

import pytest
from comparing import MODES, assert_same_output

CASES = {}

CASES["the attributes that the compiler lists for a class"] = """
    class Point:
        async def move(self, other):
            self.one = 1
            self.two, self.__three = self.chained = 2, 3
            self.one += 1
            self.never_set += 1
            other.theirs, self.mine = 1, 2
            for self.looped in ():
                pass

        def rebinds(self):
            def inner():
                nonlocal self
                self = None

            def declares():
                nonlocal self
                self.first, self.second = 1, 2
            self.held = inner()

    print(sorted({*getattr(Point, "__static_attributes__", ())} - {"first", "second"}))
"""

CASES["calls that span lines"] = """
    import sys, traceback
    from os import environ

    def missing(table):
        (environ
            .pop("no such variable"))

    def refused(table):
        (table
            .update(1, k=str()))

    def long(table):
        (table
            .update(1, KEYWORDS))

    def lines(table):
        table.update(
            a=str(),
            b=str(),
        )

    def trace(frame, event, argument):
        if frame.f_code.co_name == "lines":
            print(event, frame.f_lineno)
            return trace

    async def main():
        for function in (missing, refused, long):
            try:
                function({})
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[1]
                print(place.lineno, place.colno)
        sys.settrace(trace)
        lines({})
        sys.settrace(None)

    asyncio.run(main())
""".replace("KEYWORDS", ", ".join(f"k{n}=str()" for n in range(28)))

CASES["traces"] = """
    import sys

    class State:
        count = 0
        table = {}

    def lookup(state, key):
        return state.table.get(key, 0)

    async def work(state, key):
        before = state.count
        for index in range(3):
            if index not in state.table and index:
                await asyncio.sleep(0)
                state.table[index] = lookup(state, key)
            elif index:
                break
        else:
            state.count = before + 1
        while state.table:
            state.table.popitem()
        try:
            async with asyncio.Lock():
                del state.table[key]
        except KeyError:
            return
        finally:
            state.count += await asyncio.sleep(0, 1)

    def trace(frame, event, argument):
        if event == "exception" and argument[0] is StopIteration:
            return trace  # how a tracer sees an await end, and provoking adds one
        if frame.f_code.co_filename == __file__:
            print(event, frame.f_lineno)
            return trace

    sys.settrace(trace)
    asyncio.run(work(State(), 5))
    sys.settrace(None)
"""

CASES["the line at which a call ends"] = """
    import sys

    async def raises(state, flag):
        if flag:
            raise KeyError

    async def handles(state, flag):
        try:
            if flag:
                state.missing
        except AttributeError:
            pass

    async def cleans_up(state, flag):
        try:
            pass
        finally:
            if flag:
                state.count = 1

    async def matches(state, flag):
        match flag:
            case 1:
                try:
                    for _ in range(flag):
                        state.count = 2
                except KeyError:
                    pass

    def trace(frame, event, argument):
        if frame.f_code.co_filename == __file__:
            events.add((event, frame.f_lineno))
            return trace

    for function in (raises, handles, cleans_up, matches):
        for flag in (0, 1):
            events = set()
            sys.settrace(trace)
            try:
                function(trace, flag).send(None)
            except (StopIteration, KeyError):
                sys.settrace(None)
            print(sorted(events))
"""

CASES["a debugger that steps over an error"] = """
    import io, pdb

    async def fail():
        pdb.Pdb(stdin=io.StringIO("next\\n" * 3 + "continue\\n"), stdout=io.StringIO(), readrc=False).set_trace()
        raise KeyError

    async def main():
        try:
            await fail()
        except KeyError:
            print("caught")

    asyncio.run(main())
"""

CASES["awaitables, tasks and callbacks of its own"] = """
    class Traced:
        def __init__(self, work, hides_inner):
            self.inner = work.__await__()
            self.owner = asyncio.current_task().get_coro()
            if hides_inner:
                self.inner = (self.inner,)

        def __await__(self): return self
        def __next__(self): return next(self.inner[0] if type(self.inner) is tuple else self.inner)
        def throw(self, *error): raise NotImplementedError

    class Task(asyncio.Task):
        def __getattr__(self, name):
            print("asked for", name)
            raise AttributeError(name)

    class Promise(asyncio.Future):
        _callbacks = [print]

    class State:
        count = 0

        async def store(self, count):
            self.count = count

        async def work(self):
            asyncio.get_running_loop().set_task_factory(lambda loop, work, **options: Task(work, loop=loop, **options))
            for hides_inner in (False, True):
                count, promise = self.count, Promise()
                await Traced(asyncio.gather(self.store(count + 1)), hides_inner)
                for delay in (0, 0.01):
                    asyncio.create_task(self.store(7)).add_done_callback(lambda _: promise)
                    await asyncio.sleep(delay)
                print(count)

    asyncio.run(State().work())
"""

CASES["groups of errors that share their members"] = """
    class State:
        link = "open"

    async def close():
        State.link = None

    async def fail():
        await asyncio.sleep(0)
        error = ValueError(str(State.link))
        for _ in range(60):
            error = ExceptionGroup("both", [error, error])
        raise error

    async def main():
        print(len(await asyncio.gather(fail(), close(), return_exceptions=True)))

    asyncio.run(main())
"""

CASES["owners that the compiler works out"] = """
    def work(a, b):
        folded = (1).real, (-1).real, __debug__.real, "ab"[0].isalpha, (1, 2)[0].real, (1, 2).count, (1 + 2).real
        built = (a, b).count, [a].pop, f"{a}".upper, (a or b).real, (a, b)[0].real, slice(a, b).start
        return [item.__name__ if callable(item) else item for item in folded + built]

    print(work(1, 2))
"""

CASES["a search through a view or a copy"] = """
    import traceback

    class Keys:
        def keys(self):
            print("keys")
            return [1]

    def noted(value):
        print("evaluated", type(value).__name__)
        return value

    async def main(table):
        print(noted(1) in list(noted(table).keys()), noted(2) not in set((await asyncio.sleep(0, table)).keys()))
        for wrong in (None, [1]):
            try:
                print(noted(1) in tuple(noted(wrong)), 1 in wrong.keys())
            except (TypeError, AttributeError):
                print(traceback.format_exc())

    for table in ({1: 2}, Keys()):
        asyncio.run(main(table))
"""

CASES["a walk through a function's constants"] = """
    import itertools

    def work(owner, key):
        for item in owner.items:
            if owner.table:
                owner.table[key] = item, "text"

    for constant in work.__code__.co_consts:
        try:
            print(list(itertools.islice(constant, 3)))
        except TypeError:
            pass
"""

CASES["an __iter__ that hands out another iterator"] = """
    import sys

    class Rows:
        def __iter__(self):
            print("called from", sys._getframe(1).f_code.co_name)
            return self.rows()

        def rows(self):
            print("got", (yield 1))
            return "result"

    def relay(rows):
        print((yield from rows))

    async def main(rows):
        for row in rows:
            await asyncio.sleep(0)
            print(row)
        relayed = relay(rows)
        next(relayed)
        try:
            relayed.send("sent")
        except StopIteration:
            print("ended")

    asyncio.run(main(Rows()))
"""

CASES["an __iter__ that fails"] = """
    import traceback

    unwatched = {}
    exec('''if True:
        class Rows:
            def __iter__(self):
                raise self.error
    ''', unwatched)

    class Rows:
        def __iter__(self):
            raise self.error

    async def main():
        for rows in (Rows(), unwatched["Rows"]()):
            for rows.error in (StopIteration("none"), KeyError("none")):
                try:
                    for row in rows:
                        await asyncio.sleep(0)
                except Exception:
                    print(traceback.format_exc())

    asyncio.run(main())
"""

CASES["loops through adapters, generators and a library's collections"] = """
    import collections, itertools, traceback, weakref

    class Batch(list):
        def __del__(self):
            print("a batch is freed")

    class Part:
        def __del__(self):
            print("a part is freed")

    unwatched = {"Batch": Batch, "Part": Part, "itertools": itertools}
    exec('''if True:
        def batches():
            try:
                for number in range(3):
                    print("making", number)
                    yield Batch([number])
            finally:
                print("closed")

        class Parts:
            def __iter__(self):
                print("asked")
                return itertools.starmap(Part, [(), ()])

        class Broken:
            def __iter__(self):
                return 1
    ''', unwatched)

    def relay():
        yield from unwatched["batches"]()

    async def main():
        for number in itertools.chain.from_iterable(unwatched["batches"]()):
            await asyncio.sleep(0, print(number))
            if number:
                break
        print("left")
        for part in unwatched["Parts"]():
            del part
            await asyncio.sleep(0, print("dropped"))
        next(relayed := relay())
        relayed.close()
        table = collections.UserDict(a=1)
        for source in (table, unwatched["Broken"](), itertools.chain(table), weakref.WeakSet()):
            try:
                for key in source:
                    table[key * 3] = table[len(table) * "k"] = await asyncio.sleep(0)
            except (RuntimeError, TypeError):
                print(traceback.format_exc())

    asyncio.run(main())
"""

CASES["where debug mode says that things were made"] = """
    async def main():
        loop = asyncio.get_running_loop()
        made = loop.call_soon(int), loop.call_soon_threadsafe(int), loop.call_later(1, int), loop.call_at(1, int)
        for item in (*made, asyncio.create_task(asyncio.sleep(0))):
            print(repr(item).partition("created at")[2])

    asyncio.run(main(), debug=True)
    asyncio.tasks.Task = asyncio.tasks._PyTask
    asyncio.run(main(), debug=True)
"""

CASES["a namespace with methods of its own"] = """
    import types

    class Namespace(dict):
        def get(self, *arguments):
            print("get")

    async def bump(owner):
        count = owner.count
        await asyncio.sleep(0)
        owner.count = count + 1
        print(owner.count)

    asyncio.run(types.FunctionType(bump.__code__, Namespace(globals()))(types.SimpleNamespace(count=0)))
"""

CASES["a mocked socket class"] = """
    import socket
    from unittest import mock

    left, right = socket.socketpair()
    with left, right, mock.patch("socket.socket") as fake:
        left.sendall(b"x")
        print(right.recv(1), fake.mock_calls)
"""

CASES["pickling and signatures"] = """
    import copy, inspect, pickle

    class Account:
        def __init__(self):
            self.balance, self.log = 0, []

        async def deposit(self, amount: int = 1, *, note="") -> None:
            "The docstring."
            before = self.balance
            if not self.log:
                await asyncio.sleep(0)
                self.log.append(amount)
            print(pickle.dumps(self), vars(copy.deepcopy(self)), sorted(locals()))
            self.balance = before + amount

    asyncio.run(Account().deposit())
    function = pickle.loads(pickle.dumps(Account.deposit))
    print(inspect.signature(function), function.__doc__, inspect.getsource(function), function.__closure__)
    print(sorted(vars(Account)), sorted(name for name in globals() if not name.startswith("__")))
"""

CASES["metaclasses"] = """
    class Meta(type):
        def __eq__(cls, other):
            print("eq")
            return True

        def __hash__(cls):
            print("hash")
            return 1

        def __getattribute__(cls, name):
            print("get", name)
            return super().__getattribute__(name)

    class Unhashable(type):
        __hash__ = None

    class Counter(metaclass=Meta):
        count = 0

    class Table(dict, metaclass=Unhashable):
        count = 0

    async def bump(owner, table):
        before = owner.count
        if "key" not in table:
            await asyncio.sleep(0)
            table["key"] = owner
        owner.count = before + 1

    async def main():
        for owner in (Counter(), Counter, Table(), Table):
            table = Table()
            await asyncio.gather(bump(owner, table), bump(owner, table))

    asyncio.run(main())
"""

CASES["container subclasses"] = """
    import collections

    def noisy(base):
        def loud(name):
            def method(self, *arguments):
                print(base.__name__, name)
                return getattr(base, name)(self, *arguments)
            return method

        names = "__getitem__ __setitem__ __contains__ __len__ __iter__ __eq__ __repr__ get keys items".split()
        return type("Noisy", (base,), {name: loud(name) for name in names if hasattr(base, name)})

    async def fill(table):
        if not table or table.get("key") is None:
            await asyncio.sleep(0)
            table["key"] = 1
        for key in table:
            table[key] += 1

    async def main():
        for base in (dict, collections.OrderedDict, collections.Counter, collections.UserDict):
            await fill(noisy(base)())
        defaults = collections.defaultdict(lambda: print("default"))
        await fill(defaults)
        print(dict(defaults))

    asyncio.run(main())
"""

CASES["a stored key that collides with a plain one"] = """
    class Key:
        def __hash__(self):
            return 1

        def __eq__(self, other):
            print("eq")
            return False

    async def fill(table):
        if 1 not in table:
            await asyncio.sleep(0)
            table[1] = 1

    asyncio.run(fill({Key(): 0}))
"""

CASES["another tool's loader"] = """
    import importlib.machinery, sys

    class Loader(importlib.machinery.SourceFileLoader):
        def get_code(self, name):
            return compile(self.get_source(name) + "CHECKED = True", self.path, "exec")

    loaders = Loader, importlib.machinery.SOURCE_SUFFIXES
    sys.path_hooks.insert(0, importlib.machinery.FileFinder.path_hook(loaders))
    del sys.path_importer_cache[sys.path[0]]
    import bank
    print(bank.CHECKED, type(bank.__loader__).__name__)
"""

CASES["functions under a JIT"] = """
    import types

    def njit(function):
        print(function.__code__.co_code, function.__code__.co_consts, function.__code__.co_names)
        return function

    numba = types.SimpleNamespace(jit=lambda **options: njit)

    @njit
    def first(grid, index):
        grid.cells[index] += grid.step

    @numba.jit(nopython=True)
    def second(values):
        for value in values:
            values[0] = value
"""

CASES["threads"] = """
    import sys, threading

    class State:
        def __init__(self):
            self.count, self.table, self.items, self.last = 0, {}, [], None

    def key(*parts):
        return parts

    async def work(state, lock, name):
        for index in range(150):
            if key(name, index) not in state.table and state.last != name:
                await asyncio.sleep(0)
            state.table[key(name, index)] = state.table.get(key(name, index - 1), 0) + 1
            state.items.append(key(name, index))
            state.last = index
            with lock:
                state.count += 1

    sys.setswitchinterval(1e-5)
    state, lock = State(), threading.Lock()
    threads = [threading.Thread(target=asyncio.run, args=(work(state, lock, name),)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(state.count, sorted(state.table.items()), sorted(state.items))
"""

CASES["fork inside a window"] = """
    import os, types

    async def bump(state):
        before = state.count
        await asyncio.sleep(0)
        if state.forks:
            state.forks = False
            if not (child := os.fork()):
                state.count = before + 10
                asyncio.set_event_loop(None)
                import bank
                print("child", state.count, bank.Account().balance, flush=True)
                os._exit(3)
            print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        state.count = before + 1
        return state.count

    print(asyncio.run(bump(types.SimpleNamespace(count=0, forks=True))))
"""


# At a low sample rate, an error leaves a coroutine with no line. The limits say so.
NEED_THE_LINE_OF_AN_ERROR = "the line at which a call ends", "a debugger that steps over an error"


@pytest.mark.parametrize("case", CASES)
def test_the_output_is_the_same(project, case):
    modes = [mode for mode in MODES if mode != "between bursts" or case not in NEED_THE_LINE_OF_AN_ERROR]
    assert_same_output(project, CASES[case], modes)
