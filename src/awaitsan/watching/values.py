"""Looks at the program's objects without running any of its code, and without keeping them alive."""

from collections import deque
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any, Final

from awaitsan.rules.case import ABSENT, UNKNOWN, Marker, Token
from awaitsan.watching.keys import LONGEST_KEPT, can_look_up, is_plain_key, key_of
from awaitsan.watching.native import (
    has_only_plain_keys,
    identity_of,
    is_class,
    is_identity_of,
    is_subclass,
    is_tracked,
    name_of_class,
)

OPAQUE = Marker("a mapping whose items cannot be looked at")  # stands where a built-in container would
_CONTAINERS = (dict, list, set, deque, bytearray)
_MOST_KEYS_SEARCHED: Final = 24


def token_of(value: Any) -> Token:
    kind = type(value)  # compared by identity, because `in` would run a metaclass's `__eq__`
    if value is None or kind is int or kind is float or kind is bool or kind is Marker:
        return value
    return value if kind is str and len(value) <= LONGEST_KEPT else identity_of(value)


def token_again(value: object, earlier: Token) -> Token:
    """As `token_of`, with no new object where the value is still the same."""
    return earlier if is_identity_of(earlier, value) else token_of(value)


def is_immutable(value: object) -> bool:
    """True for the commonest values that can be no container."""
    return is_plain_key(value) or type(value) is tuple


def is_bound_method(candidate: object) -> bool:
    """From 3.12, those of a future have a subclass of the usual built-in type."""
    kind = type(candidate)
    return kind is BuiltinMethodType or kind is MethodType or is_subclass(kind, BuiltinMethodType)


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
    if base is dict and has_only_plain_keys(container):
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


def owner_label(owner: object) -> str:
    kind = type(owner)
    if kind is ModuleType:
        return str(vars(owner).get("__name__", "module"))
    return name_of_class(owner if is_class(owner) else kind)
