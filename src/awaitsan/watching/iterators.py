"""Finds the built-in containers that an iterator is walking, without advancing it."""

import itertools
from collections import OrderedDict, deque
from enum import Enum, auto
from inspect import CO_GENERATOR
from types import FunctionType, GeneratorType
from typing import Any, Final

from awaitsan.rules.case import ABSENT
from awaitsan.watching.layouts import is_watched, iterates_plainly
from awaitsan.watching.native import Table, address_of, class_value, referents
from awaitsan.watching.sites import function_in
from awaitsan.watching.values import base_of

_MOST_ITERATORS: Final = 32
second_argument: Any = {}.get  # marks the `map` of a loop that is followed already


class _Sort(Enum):
    VIEW = auto()
    OF_A_CONTAINER = auto()
    STEADY = auto()  # an adapter that keeps to the iterators that it has
    MOVING = auto()  # it may go on from one container to another, as `chain` does


_VIEW, _OF_A_CONTAINER, _STEADY, _MOVING = _Sort


def _list_sorts() -> Table[_Sort]:
    mappings: list[dict[Any, Any]] = [{}, OrderedDict()]
    views: list[Any] = [view() for kind in mappings for view in (kind.keys, kind.values, kind.items)]
    ordered: list[Any] = [*views, {}, [], deque()]
    iterators: list[Any] = [*map(iter, [*ordered, set(), bytearray()]), *map(reversed, ordered)]
    tools = [kind for kind in vars(itertools).values() if type(kind) is type and "__next__" in vars(kind)]
    groups: dict[_Sort, list[Any]] = {
        _VIEW: list(map(type, views)),
        _OF_A_CONTAINER: list(map(type, iterators)),
        _MOVING: [GeneratorType, *tools],
        _STEADY: [enumerate, zip, filter, map, itertools.islice],
    }
    sorts: Table[_Sort] = Table()
    for sort, kinds in groups.items():
        for kind in kinds:
            sorts.put(address_of(kind), sort)
    return sorts


_SORTS = _list_sorts()
_ZIP_LONGEST = itertools.zip_longest


def _sort_of(candidate: Any) -> _Sort | None:
    sorts: Table[_Sort] = _SORTS
    if type(candidate) is GeneratorType and function_in(candidate.gi_code) is not None:
        return None  # a watched one has probes on its own loops
    return sorts.get(address_of(type(candidate)))


def _held_by(adapter: object) -> list[object]:
    parts: list[object] = referents(adapter)
    if type(adapter) is not zip and type(adapter) is not map and type(adapter) is not _ZIP_LONGEST:
        return parts
    inner: list[object] = []
    for part in parts:
        if part is second_argument:
            return []
        if type(part) is tuple:  # it can have gaps, on which a loop would crash. The collector lists it from the end
            inner += referents(part)[::-1]
    return inner


def _search(iterable: object, is_deep: bool, containers: list[object]) -> bool:
    """Appends each container. Returns whether it met an adapter that moves, which it enters only if `is_deep`."""
    pending: list[object] = [iterable]
    may_move: bool = False
    index: int = 0
    while index < len(pending) and index < _MOST_ITERATORS:
        item, index = pending[index], index + 1
        sort = _sort_of(item)
        may_move = may_move or sort is _MOVING
        if sort is _VIEW or sort is _OF_A_CONTAINER:
            for part in referents(item):
                if base_of(part) is not None:
                    containers.append(part)
                    break
        elif sort is _STEADY or (is_deep and sort is _MOVING):
            for part in _held_by(item):
                sort = _sort_of(part)
                if sort is not None and sort is not _VIEW:
                    pending.append(part)
    return may_move


def first_container_behind(iterable: object) -> tuple[object, bool]:
    """The one that a loop walks from start to end, or None; and whether it may walk others."""
    if type(iterable) is list:
        return iterable, False
    if base_of(iterable) is not None:
        return iterable if iterates_plainly(iterable) else None, False
    containers: list[object] = []
    may_move = _search(iterable, False, containers)
    return containers[0] if containers else None, may_move or len(containers) > 1


def containers_now_behind(iterator: object) -> list[object]:
    containers: list[object] = []
    _search(iterator, True, containers)
    return containers


def delegates(kind: type) -> bool:
    """Whether its `__iter__` is watched, and may be one like `return iter(self.items)`."""
    method: Any = class_value(kind, "__iter__", ABSENT)
    return is_watched(method) and not method.__code__.co_flags & CO_GENERATOR


def is_unwatched_collection(kind: type) -> bool:
    """Such as a WeakSet, which keeps its items in a built-in container."""
    method = class_value(kind, "__iter__", ABSENT)
    return type(method) is FunctionType and not is_watched(method)
