"""Finds out where objects keep their state, without running any of the program's code."""

import weakref
from _thread import _local
from collections import OrderedDict, deque
from contextvars import ContextVar
from enum import Enum, auto
from functools import partial
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, ModuleType
from typing import Any, Final, final

from awaitsan.rules.case import ABSENT, UNKNOWN, Marker
from awaitsan.watching.native import (
    Table,
    address_of,
    bases_of,
    class_value,
    class_with,
    is_class,
    is_descriptor,
    own_value,
    referents,
    slot_value,
)
from awaitsan.watching.sites import function_in

NOWHERE = Marker("no location")  # such as a property whose body is watched

namespace_of_class = vars(type)["__dict__"].__get__
_get = object.__getattribute__
_SET_ITEM = vars(dict)["__setitem__"]
_MAPPING = "the items"  # stands among a class's attributes, and is none
_MOST_FIELDS: Final = 64
_MOST_NAMES: Final = 1024  # of one class


class Layout(Enum):
    """Where the instances of a class keep one attribute."""

    IN_DICT = auto()
    IN_SLOT = auto()
    IN_CLASS = auto()
    CACHED = auto()  # in the instance's dict, once something like `cached_property` has put it there
    BEHIND_HOOKS = auto()
    PER_THREAD = auto()
    BEHIND_DESCRIPTOR = auto()
    COMPUTED = auto()  # by a method or a watched descriptor, for as long as the class has that
    NOT_KEPT = auto()


_IN_DICT, _CACHED, _IN_SLOT, _NOT_KEPT = Layout.IN_DICT, Layout.CACHED, Layout.IN_SLOT, Layout.NOT_KEPT
_IN_CLASS, _PER_THREAD, _BEHIND_HOOKS = Layout.IN_CLASS, Layout.PER_THREAD, Layout.BEHIND_HOOKS
_COMPUTED = Layout.COMPUTED


@final
class Layouts:
    """What has been found out about each living class."""

    _known: Table[dict[str, tuple[Layout, int]]]  # by the address of the class. Each holds for one descriptor
    _references: dict[int, "weakref.ref[type]"]

    def __init__(self) -> None:
        self._known, self._references = Table(), {}

    def of(self, kind: type, name: str) -> Layout:
        known: dict[str, tuple[Layout, int]] | None = self._known.get(address_of(kind))
        if known is None:
            known = {}
            self._references[id(kind)] = weakref.ref(kind, partial(self.forget, id(kind)))
            self._known.put(address_of(kind), known)
        found, descriptor = known.get(name), descriptor_of(kind, name)
        if found is None or found[1] != descriptor:
            if len(known) >= _MOST_NAMES:  # as where `setattr` makes them up
                known.clear()
            found = known[name] = _find_mapping(kind) if name is _MAPPING else _find_layout(kind, name), descriptor
        return found[0]

    def may_be_mapping(self, kind: type) -> bool:
        return self.of(kind, _MAPPING) is not _NOT_KEPT

    def is_opaque_mapping(self, candidate: object) -> bool:
        """Whether it is a mapping from an unwatched library, with items of its own."""
        layout = self.of(type(candidate), _MAPPING)
        return layout is _IN_SLOT or (layout is _BEHIND_HOOKS and bool(_own_containers(candidate)))

    def forget(self, address: int, reference: object) -> None:
        self._references.pop(address, None)
        known = self._known.get(address)
        if known is not None:
            self._known.remove(address, known)


def descriptor_of(kind: type, name: str) -> int:
    """Its address, or zero. A test may patch the class for a while."""
    found = class_value(kind, name, None)
    return address_of(found) if is_descriptor(found) else 0


def may_be_outdated(layout: Layout) -> bool:
    return layout is not _IN_DICT and layout is not _IN_SLOT


def is_covered(layout: Layout, kind: type, name: str) -> bool:
    """By a descriptor that the class has been given since. Asked only if the instance has no such value."""
    return layout is _IN_DICT and is_descriptor(class_value(kind, name, None))


def is_kept(layout: Layout) -> bool:
    return layout is not _COMPUTED and layout is not _NOT_KEPT


def classes_of(owner: object) -> tuple[type, ...]:
    return bases_of(owner if is_class(owner) else type(owner))


def is_watched(function: object) -> bool:
    return type(function) is FunctionType and function_in(function.__code__) is not None


def iterates_plainly(container: object) -> bool:
    holder = class_with(type(container), "__iter__")
    return True in [holder is base for base in (dict, list, set, deque, bytearray, OrderedDict)]


def _find_mapping(kind: type) -> Layout:
    setter = class_value(kind, "__setitem__", ABSENT)
    has_keys, is_sequence = class_with(kind, "keys") is not None, class_with(kind, "index") is not None
    if type(setter) is FunctionType:
        return _BEHIND_HOOKS if not is_watched(setter) and (has_keys or not is_sequence) else _NOT_KEPT
    return _IN_SLOT if setter is not ABSENT and has_keys else _NOT_KEPT


def _find_layout(kind: type, name: str) -> Layout:
    if issubclass(kind, type):
        return _IN_CLASS
    if issubclass(kind, _local):
        return _PER_THREAD
    found = class_value(kind, name, ABSENT)
    if type(found) is MemberDescriptorType:
        return _IN_SLOT
    setter = class_value(type(found), "__set__", ABSENT)
    if issubclass(type(found), property):
        getter, setter = _get(found, "fget"), _get(found, "fset")
        return _COMPUTED if setter is None or is_watched(getter) or is_watched(setter) else Layout.BEHIND_DESCRIPTOR
    if setter is not ABSENT:
        return _COMPUTED if is_watched(setter) else Layout.BEHIND_DESCRIPTOR
    if type(found) in (FunctionType, MethodDescriptorType, classmethod, staticmethod):
        return _COMPUTED
    hook = class_value(kind, "__setattr__", ABSENT)
    if type(hook) is FunctionType or hook is _SET_ITEM:
        return _BEHIND_HOOKS
    if not _has_plain_dict(kind):
        return _NOT_KEPT
    return _IN_DICT if class_with(type(found), "__get__") is None else _CACHED


def _has_plain_dict(kind: type) -> bool:
    """Its instances have a `__dict__`, and getting it runs none of the program's code."""
    return type(class_value(kind, "__dict__", ABSENT)) in (GetSetDescriptorType, MemberDescriptorType)


def peek_attribute(owner: object, name: str, layout: Layout) -> object:
    """The value that the owner itself keeps under this name, or a marker."""
    if layout is _IN_DICT:
        return own_value(owner, name, ABSENT)
    if layout is _CACHED:
        return dict.get(_get(owner, "__dict__"), name, ABSENT)
    if not is_kept(layout):
        return NOWHERE
    if layout is _IN_SLOT:
        return slot_value(owner, name, ABSENT)
    if layout is _IN_CLASS:
        return namespace_of_class(owner).get(name, ABSENT)
    if layout is _PER_THREAD:
        assert isinstance(owner, _local)
        return _local.__getattribute__(owner, "__dict__").get(name, ABSENT)
    if layout is _BEHIND_HOOKS:
        return _peek_behind_hooks(owner, name)
    return UNKNOWN


def has_place(owner: object, name: str, layout: Layout) -> bool:
    """Whether the attribute is a location."""
    return _peek_behind_hooks(owner, name) is not NOWHERE if layout is _BEHIND_HOOKS else is_kept(layout)


def inherited(owner: object, name: str) -> object:
    """What a read gets that finds nothing on the owner itself."""
    found = class_value(owner if is_class(owner) else type(owner), name, ABSENT)  # type: ignore[arg-type]
    return UNKNOWN if is_descriptor(found) else found


def namespace_of(owner: object) -> dict[str, object] | None:
    if not _has_plain_dict(type(owner)):
        return None
    namespace = _get(owner, "__dict__")
    return namespace if type(namespace) is dict else None


def referents_of(owner: object) -> list[object]:
    """A module is not asked. On early 3.12, `_asyncio` lists freed memory, and to touch that crashes the process."""
    return [] if issubclass(type(owner), ModuleType) else referents(owner)


def parts_of(owner: object) -> list[object]:
    """Its slots and its dict, and the values of its attributes."""
    parts, namespace = referents_of(owner), namespace_of(owner)
    return parts if namespace is None else [namespace, *parts, *namespace.values()]


def few_parts_of(owner: object) -> list[object]:
    """Only its dict, if that is so large that it must hold the owner's items."""
    namespace = namespace_of(owner)
    return [namespace] if namespace is not None and len(namespace) > _MOST_FIELDS else parts_of(owner)


def _own_containers(owner: object) -> list[object]:
    """Where its state could be. A proxy that keeps one value for each task has no such place."""
    parts = parts_of(owner)
    if [part for part in parts if type(part) is ContextVar or issubclass(type(part), _local)]:
        return []
    namespace = namespace_of(owner)
    return [part for part in parts if issubclass(type(part), (dict, list)) and part is not namespace]


def _peek_behind_hooks(owner: object, name: str) -> object:
    """A `__setattr__` may keep values in a dict of its own, or among the items of the dict that its owner is."""
    is_a_dict = issubclass(type(owner), dict) and not is_watched(class_value(type(owner), "__setattr__", ABSENT))
    table: Any = owner
    if is_a_dict and dict.__contains__(table, name):
        return dict.get(table, name)
    for part in parts_of(owner):
        if type(part) is dict and name in part:
            return part[name]
    has_room = is_a_dict or class_with(type(owner), name) is not None or _own_containers(owner)
    return ABSENT if has_room else NOWHERE
