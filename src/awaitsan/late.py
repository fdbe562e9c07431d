"""Imports what awaitsan needs only later, in the middle of the program's work, without the program noticing."""

import logging  # noqa: F401 - its own hook takes a lock before a fork, and so has to run after ours
import sys
from _thread import get_ident
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from awaitsan import system

_SECONDS_BEFORE_A_FORK = 10.0
# The threads that are importing, each with the standard modules that it has got in place of the program's own.
_importing: dict[int, list[str]] = {}


@contextmanager
def importing() -> Iterator[None]:
    thread = get_ident()
    if thread in _importing:
        yield
        return
    try:
        _importing[thread] = []
        yield
    finally:
        for name in _importing.pop(thread, ()):
            make_way_for(name, list(sys.modules))


def module(name: str) -> ModuleType:
    with importing():
        return import_module(name)


def find_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """None if it is for the other finders to say."""
    if name.startswith("awaitsan."):  # pytest's hook would load it with `open`, which a test may have mocked
        return PathFinder.find_spec(name, path)
    displaced = _importing.get(get_ident())
    if displaced is None or name not in sys.stdlib_module_names:
        return None
    standard = PathFinder.find_spec(name, [system.STANDARD_LIBRARY])
    if standard is None or not is_hidden(standard, sys.path):
        return None
    displaced.append(name)
    return standard


def is_hidden(standard: ModuleSpec, path: list[str]) -> bool:
    """By a module of the program's, such as its own `email.py`."""
    own = PathFinder.find_spec(standard.name, path)
    return standard.has_location and own is not None and own.has_location and _file_of(own) != _file_of(standard)


def _file_of(spec: ModuleSpec) -> str:
    return system.real_path(spec.origin or "")


def make_way_for(name: str, loaded: list[str]) -> None:
    for part in loaded:
        if part.partition(".")[0] == name:
            del sys.modules[part]


def _wait_for_other_threads() -> None:
    """A child would inherit the lock of a module that is half loaded, with no thread to release it."""
    until = system.monotonic() + _SECONDS_BEFORE_A_FORK
    while set(_importing) - {get_ident()} and system.monotonic() < until:
        system.sleep(0.001)


system.at_fork(before=_wait_for_other_threads, after_in_child=_importing.clear)
