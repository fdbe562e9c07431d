"""Gives plain functions their original code between bursts, so that they do not even test a flag.

Rewritten code is right at any time, so this only saves time: a function that is not found here keeps that code.
"""

import sys
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

from awaitsan.watching.layouts import namespace_of_class
from awaitsan.watching.sites import original_of

# The function, a local and an argument. The main script, which is still running, holds its functions' code too.
_USUAL_HOLDERS = 3


class Swapper:
    def __init__(self) -> None:
        self._searched: set[str] = set()
        self._functions: list[tuple[weakref.ref[FunctionType], CodeType, CodeType]] = []

    def search(self, modules: Iterable[str]) -> None:
        for name in set(modules) - self._searched:
            self._searched.add(name)
            for function in functions_of(name):
                code = function.__code__
                original = original_of(code)
                # Any further reference shows that something knows the function by its code, as trio does.
                holders = sys.getrefcount(code) + weakref.getweakrefcount(code) - (name == "__main__")
                if original and original.co_freevars == code.co_freevars and holders <= _USUAL_HOLDERS:
                    self._functions.append((weakref.ref(function), original, code))

    def use(self, rewritten: bool) -> None:
        for reference, original, watched in self._functions:
            old, new = (original, watched) if rewritten else (watched, original)
            if (function := reference()) is not None and function.__code__ is old:
                function.__code__ = new


def functions_of(name: str) -> Iterable[FunctionType]:
    """Those at the top level of a loaded module, and in its classes."""
    module = sys.modules.get(name)
    return _functions_in(vars(module).values(), name) if type(module) is ModuleType else ()


def _functions_in(values: Iterable[object], module: str, in_class: bool = False) -> Iterator[FunctionType]:
    for value in list(values):
        if type(value) is FunctionType:
            yield value
        elif type(value) is property:
            yield from _functions_in((value.fget, value.fset), module, in_class)
        elif type(value) is staticmethod or type(value) is classmethod:
            yield from _functions_in((value.__func__,), module, in_class)
        elif issubclass(type(value), type) and not in_class:
            members = namespace_of_class(value)
            if type(home := members.get("__module__")) is str and home == module:
                yield from _functions_in(members.values(), module, in_class=True)
