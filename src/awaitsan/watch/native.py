"""The few things that the compiled build does through CPython's C interface. `native.pyx` is this file's twin."""

import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Generic, TypeVar

IS_COMPILED = False

Entry = TypeVar("Entry")

address_of: Callable[[object], int] = id
# In the compiled build, each of these numbers changes whenever the thing in its name does. Here, 0 means unknown.
step_version: Callable[[], int] = int
thread_version: Callable[[], int] = int

_OWN_PACKAGES = frozenset({"awaitsan.watch", "awaitsan.probes", "awaitsan.ordering"})
_getframe, _get = sys._getframe, object.__getattribute__


def program_frame() -> FrameType:
    """The frame that called the probe."""
    frame = _getframe(2)
    while frame.f_globals.get("__package__") in _OWN_PACKAGES and frame.f_back is not None:
        frame = frame.f_back
    return frame


def offset_in(frame: FrameType) -> int:
    return frame.f_lasti


def refers_to(reference: "weakref.ref[object]", target: object) -> bool:
    return reference() is target


def _references(value: object) -> int:
    return sys.getrefcount(value)


_UNSHARED = (lambda value: _references(value))([])


def is_unshared(value: object) -> bool:
    """Whether only the probe that asks refers to it."""
    return sys.getrefcount(value) <= _UNSHARED


def own_value(owner: object, name: str, default: object) -> object:
    """What the instance itself keeps under this name. No descriptor runs, not even one added to the class later."""
    return dict.get(_get(owner, "__dict__"), name, default)


class Table(Generic[Entry]):
    """A dict whose keys are pairs of addresses."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, int], Entry] = {}

    def get(self, owner: int, part: int) -> Entry | None:
        return self._entries.get((owner, part))

    def put(self, owner: int, part: int, entry: Entry) -> None:
        self._entries[owner, part] = entry

    def entries(self) -> list[Entry]:
        return list(self._entries.values())
