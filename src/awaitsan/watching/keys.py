"""Tells which keys are one key, without running the program's `__hash__` or `__eq__`."""

import functools
import sys
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from types import MemberDescriptorType
from typing import Any, Final
from weakref import ref

from awaitsan.rules.case import Marker
from awaitsan.watching.native import (
    address_of,
    class_value,
    class_with,
    has_weak_list,
    is_descriptor,
    own_value,
    slot_value,
)

BY_IDENTITY, _UNSET = Marker("identity"), Marker("not set on the object")
_DEEPEST: Final = 4
_MOST_MEMBERS: Final = 64
_ARGUMENTS = vars(functools).get("_HashedSeq")  # of a call, as a cache's `_make_key` gives them before 3.14
_PARTS_OF_A_PATH = "_raw_paths" if sys.version_info >= (3, 12) else "_parts"
_BY_ADDRESS, _AS_TEXT, _AS_NUMBER, _AS_MEMBER = [vars(kind)["__hash__"] for kind in (object, str, int, Enum)]
_SAME, _SAME_TEXT, _SAME_NUMBER = [vars(kind)["__eq__"] for kind in (object, str, int)]
_SAME_PARTS, _BY_PARTS, _parts_of = [vars(tuple)[name] for name in ("__eq__", "__hash__", "__iter__")]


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
    if class_value(type(key), "is_safe", None) is None:  # much quicker than the real test
        return False
    return type(key) is getattr(sys.modules.get("uuid"), "UUID", None)


def key_of(key: Any) -> object:
    """A key that cannot change stands for its value, and all else for its identity."""
    return key if is_plain_key(key) and key is not None else _key_within(key, _DEEPEST)


def _key_within(key: Any, depth: int) -> object:
    if key is None:
        return ()  # None stands for no key at all
    if is_plain_key(key):
        return key
    hashing = class_value(type(key), "__hash__", None)
    if hashing is not _BY_ADDRESS and hashing is not _AS_TEXT and hashing is not _AS_MEMBER:
        if _is_tuple(key):
            return tuple([_key_within(part, depth) for part in _parts_of(key)]), None
        value = _value_of(key, depth - 1) if depth else None
        if value is not None:
            return address_of(type(key)), value, None
    if has_weak_list(type(key)):
        # The reference outlives its object, so a later one at that address differs. Its method hashes by identity.
        return ref(key).__call__
    return BY_IDENTITY, address_of(key)


def _value_of(key: Any, depth: int) -> object:
    """Each request makes such a key of its own, so identity would tell apart what is one key. None for any other."""
    kind = type(key)
    if kind is frozenset:
        return frozenset([_key_within(part, depth) for part in key]) if len(key) <= _MOST_MEMBERS else None
    if kind is date or kind is timedelta or (kind is datetime and (key.tzinfo is None or key.tzinfo is UTC)):
        return key
    if kind is _ARGUMENTS:
        return _key_within(tuple(key), depth)
    if _is_uuid(key):
        return key.int
    if class_with(kind, "__eq__") is getattr(sys.modules.get("pathlib"), "PurePath", _UNSET):
        return _fields_of(key, [_PARTS_OF_A_PATH], depth)
    options: Any = class_value(kind, "__dataclass_params__", None)
    if options is None or not options.frozen or not options.eq:
        return None
    fields: Any = class_value(kind, "__dataclass_fields__", None)
    return _fields_of(key, [field.name for field in fields.values() if field.compare], depth)


def _fields_of(key: object, names: list[str], depth: int) -> object:
    values = []
    for name in names:
        default = class_value(type(key), name, None)
        if type(default) is MemberDescriptorType:
            value = slot_value(key, name, _UNSET)
        elif is_descriptor(default):
            return None
        else:
            value = own_value(key, name, _UNSET)
        values.append(tuple(value) if type(value) is list and name == _PARTS_OF_A_PATH else value)
    return _key_within(tuple(values), depth)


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
