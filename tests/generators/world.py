"""The objects that generated programs work on. Whatever a program could notice goes into one log."""

import asyncio
import heapq
from collections import defaultdict, deque
from itertools import islice

FUEL = 60  # turns of loops in one round, so that a loop which feeds itself ends


def make_world(log, on_pause):
    """The globals of a program, and the arguments of its `build`."""
    counts = {"spies": 0, "fuel": FUEL}

    def show(value, depth=2):
        """Runs none of the value's own methods."""
        kind = type(value)
        if kind is Spy:
            return f"spy{value.number}"
        if kind in (int, bool, str, type(None)):
            return repr(value)
        if depth and kind in (list, tuple, deque):
            return f"{kind.__name__}({', '.join(show(item, depth - 1) for item in value)})"
        if depth and issubclass(kind, dict):
            return f"{kind.__name__}({show(list(dict.items(value)), depth + 1 if depth == 2 else 0)})"
        return kind.__name__

    def logged(name, action):
        def method(self, *arguments, **keywords):
            log.append(f"{show(self, 0)}.{name}({', '.join(show(item, 1) for item in arguments)})")
            return action(self, *arguments, **keywords)

        return method

    def spying(**actions):
        def decorate(cls):
            for name, action in actions.items():
                setattr(cls, name, logged(name, action))
            return cls

        return decorate

    def nothing(*_, **__):
        return None

    def another(*_, **__):
        return Spy()

    @spying(
        **dict.fromkeys(("__del__", "__setitem__", "__delitem__", "__exit__", "append", "update", "clear"), nothing),
        **dict.fromkeys(("__add__", "__radd__", "__iadd__", "__getitem__", "__enter__", "get", "pop"), another),
        **dict.fromkeys(("__bool__", "__lt__", "__gt__", "__contains__"), lambda self, *_: self.number % 3 > 0),
        __eq__=lambda self, other: type(other) is Spy and self.number % 3 == other.number % 3,
        __hash__=lambda self: 1000 + self.number % 3,  # a collision with a plain key has a hand-written case
        __index__=lambda self: self.number % 2,
        __len__=lambda self: 2,
        __iter__=lambda self: iter((0, 1)),
        __repr__=lambda self: "spy",
        __getattr__=lambda self, name: object.__getattribute__(self, name),
        __aenter__=lambda self: pause(1),
        __aexit__=lambda self, *_: pause(),
    )
    class Spy:
        def __init__(self):
            self.number = counts["spies"] = counts["spies"] + 1

    names = "__getitem__", "__setitem__", "__delitem__", "__contains__", "__len__", "__iter__", "get", "pop", "keys"

    @spying(**{name: getattr(dict, name) for name in names}, __missing__=another)
    class Table(dict):
        pass

    @spying(**{name: getattr(object, name) for name in ("__getattribute__", "__setattr__", "__delattr__", "__hash__")})
    class Proxy:
        a = 0
        b = property(logged("get b", another), logged("set b", nothing))

    @spying(__del__=nothing)
    class Box:
        a = b = 1

        def __repr__(self):
            return "box"

        def method(self, value):
            return value

        async def fetch(self, key):
            return await pause(key)

    def note(value):
        log.append(f"note {show(value)}")
        return value

    def seen(variables):
        log.append(f"locals {[(name, show(value)) for name, value in sorted(variables.items())]}")

    def caught(error):
        places, entry = [], error.__traceback__
        while entry is not None:
            code = entry.tb_frame.f_code
            places.append((code.co_name, entry.tb_lineno, next(islice(code.co_positions(), entry.tb_lasti // 2, None))))
            entry = entry.tb_next
        log.append(f"caught {type(error).__name__}: {error} after {type(error.__context__).__name__} at {places}")

    def burn():
        counts["fuel"] -= 1
        if counts["fuel"] < 0:
            raise OverflowError
        return True

    def refuel():
        counts["fuel"] = FUEL

    async def pause(value=None):
        log.append("pause")
        on_pause()
        await asyncio.sleep(0)
        return value

    async def fail():
        await pause()
        raise KeyError("late")

    class Stream:
        def __init__(self, value):
            self.left = [value, 0]

        def __aiter__(self):
            return self

        async def __anext__(self):
            if not self.left:
                raise StopAsyncIteration
            return await pause(self.left.pop())

    o = Box()
    o.a, o.child, o.items, o.table = 0, Box(), [0, 1, 2], {0: 0, "k": Spy()}
    shared = o, Proxy(), {0: 1, 1: Spy()}, [1, Spy(), 3], {0, 1}, deque([1, 2]), defaultdict(int), Table(k=1), Spy()
    functions = {function.__name__: function for function in (note, seen, caught, burn, refuel, pause, fail, Box)}
    return functions | {"fresh": Spy, "stream": Stream, "heappush": heapq.heappush}, shared
