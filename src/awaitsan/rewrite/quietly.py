"""Keeps a compilation from being noticed: by its warnings, or by the collections that its tree sets off."""

import gc
import warnings
from _thread import _count, get_ident
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _InThread:
    """Stands where a filter has its pattern for the message."""

    pattern = ""

    def __init__(self) -> None:
        self.thread: int | None = get_ident()
        self.dropped: list[str] = []

    def match(self, message: str) -> bool:
        if is_mine := self.thread == get_ident():
            self.dropped.append(message)
        return is_mine


@contextmanager
def without_collections() -> Iterator[None]:
    """Only with no other thread, which could change the same switch meanwhile."""
    pauses = gc.isenabled() and not _count()
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            gc.enable()


@contextmanager
def without_warnings() -> Iterator[list[str]]:
    """Gives those that it drops.

    `warnings.catch_warnings` swaps the whole list of filters, so two threads would leave each other's behind.
    """
    matcher = _InThread()
    entry = "ignore", matcher, Warning, None, 0
    # From 3.14, each context may have a list of its own.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    filters.insert(0, entry)
    try:
        yield matcher.dropped
    finally:
        matcher.thread = None  # another thread may have copied the list
        with suppress(ValueError):
            filters.remove(entry)
