"""Looks at the program's objects without running any of its code, and without keeping them alive."""

import sys
from collections import deque
from enum import Enum
from types import ModuleType
from typing import Any, Final
from weakref import ref

from awaitsan.rules.case import ABSENT, UNKNOWN, Marker, Token
from awaitsan.watching.native import (
    address_of,
    class_value,
    has_only_plain_keys,
    has_weak_list,
    identity_of,
    is_class,
    is_identity_of,
    is_subclass,
    is_tracked,
    name_of_class,
)

OPAQUE = Marker("a mapping whose items cannot be looked at")  # stands where a built-in container would
BY_IDENTITY, _BY_UUID = Marker("identity"), Marker("UUID")
_CONTAINERS = (dict, list, set, deque, bytearray)
_LONGEST_KEPT: Final = 256
_MOST_KEYS_SEARCHED: Final = 24
_BY_ADDRESS, _AS_TEXT, _AS_NUMBER, _AS_MEMBER = [vars(kind)["__hash__"] for kind in (object, str, int, Enum)]
_SAME, _SAME_TEXT, _SAME_NUMBER = [vars(kind)["__eq__"] for kind in (object, str, int)]
_SAME_PARTS, _BY_PARTS, _parts_of = [vars(tuple)[name] for name in ("__eq__", "__hash__", "__iter__")]


def token_of(value: Any) -> Token:
    kind = type(value)  # compared by identity, because `in` would run a metaclass's `__eq__`
    if value is None or kind is int or kind is float or kind is bool or kind is Marker:
        return value
    return value if kind is str and len(value) <= _LONGEST_KEPT else identity_of(value)


def token_again(value: object, earlier: Token) -> Token:
    """As `token_of`, with no new object where the value is still the same."""
    return earlier if is_identity_of(earlier, value) else token_of(value)


def is_plain_key(key: object) -> bool:
    kind = type(key)
    return kind is str or kind is int or kind is bytes or kind is float or kind is bool or key is None


def _is_tuple(key: object) -> bool:
    """A named one too, unless it compares in a way of its own."""
    kind = type(key)
    if kind is tuple:
        return True
    return class_value(kind, "__eq__", None) is _SAME_PARTS and class_value(kind, "__hash__", None) is _BY_PARTS


def _is_uuid(key: object) -> bool:
    """Each request parses one of its own, so identity would tell apart what is one key."""
    if class_value(type(key), "is_safe", None) is None:  # much quicker than the real test
        return False
    return type(key) is getattr(sys.modules.get("uuid"), "UUID", None)


def key_of(key: Any) -> object:
    """Exact scalars, UUIDs and tuples of them stand for themselves, and all else for its identity."""
    if key is None:
        return ()  # None stands for no key at all
    if is_plain_key(key):
        return key
    if class_value(type(key), "__hash__", None) is not _BY_ADDRESS:
        if _is_tuple(key):
            return tuple([key_of(part) for part in _parts_of(key)]), None
        if _is_uuid(key):
            return _BY_UUID, key.int
    if has_weak_list(type(key)):
        # The reference outlives its object, so a later one at that address differs. Its method hashes by identity.
        return ref(key).__call__
    return BY_IDENTITY, address_of(key)


def can_look_up(key: Any) -> bool:
    """Whether its hash and its equality are Python's own."""
    if is_plain_key(key):
        return True
    kind = type(key)
    if _is_tuple(key):
        for part in _parts_of(key):
            if not can_look_up(part):
                return False
        return True
    hashing, equality = class_value(kind, "__hash__", None), class_value(kind, "__eq__", None)
    is_hashed_plainly = hashing is _BY_ADDRESS or hashing is _AS_TEXT or hashing is _AS_NUMBER or hashing is _AS_MEMBER
    is_compared_plainly = equality is _SAME or equality is _SAME_TEXT or equality is _SAME_NUMBER
    return (is_hashed_plainly and is_compared_plainly) or _is_uuid(key)


def is_immutable(value: object) -> bool:
    """True for the commonest values that can be no container."""
    return is_plain_key(value) or type(value) is tuple


def base_of(container: object) -> Any:
    """The built-in container that it derives from, whose methods a subclass cannot have overridden; or None."""
    kind = type(container)
    if kind is dict or kind is list or kind is deque or kind is set:
        return kind
    if is_immutable(container):
        return None
    for base in _CONTAINERS:
        if is_subclass(kind, base):
            return base
    return None


def size_of(container: Any, base: Any) -> int:
    if type(container) is base:
        return len(container)
    size: int = -1 if base is OPAQUE else base.__len__(container)
    return size


def _has_other_keys(container: Any, base: Any) -> bool:
    """A lookup runs the `__eq__` of a stored key with the same hash. Only a small table can be searched for one.

    A dict that the collector does not track holds no instance of a class that is written in Python.
    """
    if size_of(container, base) > _MOST_KEYS_SEARCHED or not is_tracked(container):
        return False
    if type(container) is dict and has_only_plain_keys(container):
        return False
    for key in list(container if type(container) is base else base.__iter__(container)):
        if not can_look_up(key):
            return True
    return False


def peek_item(container: Any, base: Any, key: Any) -> object:
    if base is dict or base is set:
        if not can_look_up(key) or _has_other_keys(container, base):
            return UNKNOWN if size_of(container, base) else ABSENT
        if type(container) is dict:
            table: dict[object, object] = container
            return table.get(key, ABSENT)
        return base.get(container, key, ABSENT) if base is dict else base.__contains__(container, key) or ABSENT
    if base is None or base is OPAQUE or type(key) is not int:
        return UNKNOWN
    size: int = size_of(container, base)
    if key >= size or key < -size:
        return ABSENT
    return container[key] if type(container) is base else base.__getitem__(container, key)


def position(container: object, base: object, key: object) -> object:
    """The key of an item's location. An index from the end names the same item as one from the start."""
    if base is not dict and base is not set and base is not OPAQUE and type(key) is int and key < 0:
        return key + size_of(container, base)
    return key_of(key)


def takes_weak_references(owner: object) -> bool:
    return has_weak_list(type(owner))


def owner_label(owner: object) -> str:
    kind = type(owner)
    if kind is ModuleType:
        return str(vars(owner).get("__name__", "module"))
    return name_of_class(owner if is_class(owner) else kind)
