"""Silences the warnings of a second compilation.

`warnings.catch_warnings` swaps the whole list of filters, so two threads that use it leave each other's behind.
"""

import warnings
from _thread import get_ident
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _InThread:
    """Stands where a filter has its pattern for the message."""

    pattern = ""

    def __init__(self) -> None:
        self.thread: int | None = get_ident()

    def match(self, message: str) -> bool:
        return self.thread == get_ident()


@contextmanager
def without_warnings() -> Iterator[None]:
    matcher = _InThread()
    entry = "ignore", matcher, Warning, None, 0
    # From 3.14, each context may have a list of its own.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    filters.insert(0, entry)
    try:
        yield
    finally:
        matcher.thread = None  # another thread may have copied the list
        with suppress(ValueError):
            filters.remove(entry)
