"""Looks at the program's objects without running any of its code, and without keeping them alive."""

import functools
import weakref
from _thread import _local
from collections import OrderedDict, deque
from collections.abc import Callable
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from awaitsan.detect.sites import function_in


class Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


ABSENT = Marker("absent")
UNKNOWN = Marker("unknown")
NOWHERE = Marker("no location")  # such as a property whose body is watched

CONTAINERS = (dict, list, set, deque, bytearray)
SEQUENCES = (list, deque, bytearray)

# By address, because `kind in {...}` would run a metaclass's `__hash__`.
_NUMBERS = frozenset(map(id, (int, float, bool, type(None), Marker)))
_SCALARS = _NUMBERS | {id(str), id(bytes)}
_LONGEST_KEPT = 256
_LARGEST_TABLE_SEARCHED = 800  # bytes
_BY_IDENTITY = Marker("identity")

Token = Any
unchanged: Callable[[Any], Any] = functools.partial({}.get, None)  # returns its argument, and runs no Python


def token_of(value: object) -> Token:
    """Something that compares equal for the same value: a small scalar itself, else its address in a tuple."""
    kind = type(value)
    if id(kind) in _NUMBERS or (kind is str and len(value) <= _LONGEST_KEPT):  # type: ignore[arg-type]
        return value
    return (id(value),)


def is_scalar(token: Token) -> bool:
    return type(token) is not tuple and type(token) is not Marker


def differ(old: Token, new: Token) -> bool:
    return old is not new and old is not UNKNOWN and new is not UNKNOWN and bool(old != new)


def key_of(key: object) -> object:
    """Exact scalars and tuples of them stand for themselves, and all else for its identity."""
    if id(type(key)) in _SCALARS:
        return key
    if type(key) is tuple and len(key) <= 8:
        return tuple([key_of(part) for part in key])
    return _BY_IDENTITY, id(key)


def can_look_up(key: object) -> bool:
    kind = type(key)
    if id(kind) in _SCALARS:
        return True
    if kind is tuple:
        return all(map(can_look_up, key))  # type: ignore[call-overload]
    return all(class_attribute(kind, name)[1] is object for name in ("__hash__", "__eq__"))


def base_of(container: object) -> Any:
    """The built-in type, whose methods a subclass cannot have overridden."""
    kind = type(container)
    if kind is dict or kind is list or kind is deque or kind is set:
        return kind
    if issubclass(kind, dict):
        return dict
    return next(base for base in CONTAINERS if issubclass(kind, base))


def size_of(container: object) -> int:
    size: int = base_of(container).__len__(container)
    return size


def _has_other_keys(base: Any, container: object) -> bool:
    """A lookup runs the `__eq__` of a stored key with the same hash. Only a small table can be searched for one."""
    if base.__sizeof__(container) > _LARGEST_TABLE_SEARCHED:
        return False
    keys = list(base.__iter__(container))
    return not _SCALARS.issuperset(map(id, map(type, keys))) and not all(map(can_look_up, keys))


def peek_item(container: Any, key: object) -> object:
    base = base_of(container)
    if base is dict or base is set:
        if not can_look_up(key) or _has_other_keys(base, container):
            return UNKNOWN
        return dict.get(container, key, ABSENT) if base is dict else set.__contains__(container, key) or ABSENT
    if type(key) is not int:
        return UNKNOWN
    size = base.__len__(container)
    return base.__getitem__(container, key) if -size <= key < size else ABSENT


def iterates_plainly(container: object) -> bool:
    if type(container) is list or type(container) is dict:
        return True
    holder = class_attribute(type(container), "__iter__")[1]
    return any(holder is base for base in (*CONTAINERS, OrderedDict))


_mro = type.__dict__["__mro__"].__get__
namespace_of_class = type.__dict__["__dict__"].__get__
_get = object.__getattribute__
class_name = type.__dict__["__name__"].__get__
weak_offset = type.__dict__["__weakrefoffset__"].__get__

# Where instances of a class keep one attribute.
IN_DICT, IN_SLOT, IN_CLASS, BEHIND_HOOKS, PER_THREAD, BEHIND_DESCRIPTOR, NOT_KEPT = range(7)
_layouts: dict[int, dict[str, int]] = {}
_layout_watchers: dict[int, "weakref.ref[type]"] = {}


def class_attribute(kind: type, name: str) -> tuple[object, type | None]:
    for base in _mro(kind):
        namespace = namespace_of_class(base)
        if name in namespace:
            return namespace[name], base
    return ABSENT, None


def classes_of(owner: object) -> tuple[type, ...]:
    classes: tuple[type, ...] = _mro(owner if issubclass(type(owner), type) else type(owner))
    return classes


def layout_of(kind: type, name: str) -> int:
    try:
        return _layouts[id(kind)][name]
    except KeyError:
        pass
    address = id(kind)
    if address not in _layouts:

        def forget(_: object, layouts: dict[int, Any] = _layouts, watchers: dict[int, Any] = _layout_watchers) -> None:
            layouts.pop(address, None)
            watchers.pop(address, None)

        _layout_watchers[address] = weakref.ref(kind, forget)
    layout = _layouts.setdefault(address, {})[name] = _find_layout(kind, name)
    return layout


def _find_layout(kind: type, name: str) -> int:
    if issubclass(kind, type):
        return IN_CLASS
    if issubclass(kind, _local):
        return PER_THREAD
    found = class_attribute(kind, name)[0]
    if type(found) is MemberDescriptorType:
        return IN_SLOT
    setter = class_attribute(type(found), "__set__")[0]
    if setter is not ABSENT:
        bodies = (_get(found, "fget"), _get(found, "fset")) if issubclass(type(found), property) else (setter,)
        return NOT_KEPT if any(map(_is_watched, bodies)) else BEHIND_DESCRIPTOR
    if type(class_attribute(kind, "__dict__")[0]) not in (GetSetDescriptorType, MemberDescriptorType):
        return NOT_KEPT
    return BEHIND_HOOKS if type(class_attribute(kind, "__setattr__")[0]) is FunctionType else IN_DICT


def _is_watched(function: object) -> bool:
    return type(function) is FunctionType and function_in(function.__code__) is not None


def peek_attribute(owner: object, name: str) -> object:
    """The value that the owner itself keeps under this name, or a marker."""
    kind = type(owner)
    try:
        layout = _layouts[id(kind)][name]
    except KeyError:
        layout = layout_of(kind, name)
    if layout == IN_DICT:
        # Not `object.__getattribute__(owner, name)`: a property added to the class later would run once too often.
        return dict.get(_get(owner, "__dict__"), name, ABSENT)
    if layout == IN_SLOT:
        try:
            return _get(owner, name)
        except AttributeError:
            return ABSENT
    if layout == IN_CLASS:
        return namespace_of_class(owner).get(name, ABSENT)
    if layout == PER_THREAD:
        return _local.__getattribute__(owner, "__dict__").get(name, ABSENT)  # type: ignore[arg-type]
    if layout == BEHIND_HOOKS:
        return _peek_behind_hooks(owner, name)
    return UNKNOWN if layout == BEHIND_DESCRIPTOR else NOWHERE


def _peek_behind_hooks(owner: object, name: str) -> object:
    """A `__setattr__` may keep values in a dict of its own. Or it is a proxy, and keeps one value for each task."""
    namespace = _get(owner, "__dict__")
    for holder in (namespace, *dict.values(namespace)):
        if type(holder) is dict and name in holder:
            return holder[name]
    return NOWHERE if class_attribute(type(owner), name)[1] is None else ABSENT


def owner_label(owner: object) -> str:
    if issubclass(type(owner), ModuleType):
        return str(_get(owner, "__dict__").get("__name__", "module"))
    return str(class_name(owner if issubclass(type(owner), type) else type(owner)))
