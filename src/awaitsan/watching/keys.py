"""Tells which keys are one key, without running the program's `__hash__` or `__eq__`."""

import functools
import sys
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Final
from weakref import ref

from awaitsan.rules.case import Marker
from awaitsan.watching.native import (
    address_of,
    class_value,
    class_with,
    has_weak_list,
    is_descriptor,
    is_subclass,
    is_tracked,
    own_value,
    slot_value,
)

_BY_IDENTITY, _MEMBER, _UNSET = Marker("identity"), Marker("member"), Marker("not set on the object")
LONGEST_KEPT: Final = 256  # of a text that is remembered as it is
_DEEPEST: Final = 8
_MOST_MEMBERS: Final = 64
_ARGUMENTS = vars(functools).get("_HashedSeq")  # of a call, as a cache's `_make_key` gives them before 3.14
_PARTS_OF_A_PATH = "_raw_paths" if sys.version_info >= (3, 12) else "_parts"
_BY_ADDRESS, _AS_TEXT, _AS_NUMBER, _AS_MEMBER = [vars(kind)["__hash__"] for kind in (object, str, int, Enum)]
_SAME, _SAME_TEXT, _SAME_NUMBER = [vars(kind)["__eq__"] for kind in (object, str, int)]
_plain_text, _plain_number = vars(str)["__str__"], vars(int)["__int__"]
_SAME_PARTS, _BY_PARTS, _parts_of, _length_of = [
    vars(tuple)[name] for name in ("__eq__", "__hash__", "__iter__", "__len__")
]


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
    """Of a mapping or a set. One that cannot change stands for its value, and all else for its identity."""
    return key if is_plain_key(key) and key is not None else _key_within(key, _DEEPEST, True)


def member_of(item: object) -> object:
    """Of a sequence, wherever it stands. Equal objects stay apart, since a sequence can hold both."""
    return _MEMBER, _key_within(item, _DEEPEST, False)


def _key_within(key: Any, depth: int, is_hashed: bool) -> object:
    """The program's own hash takes as long as a look at all of a key. Nothing bounds the size of a member."""
    if key is None:
        return ()  # None stands for no key at all
    if is_plain_key(key):
        is_long = (type(key) is str or type(key) is bytes) and len(key) > LONGEST_KEPT
        return (len(key), hash(key)) if is_long else key
    hashing = class_value(type(key), "__hash__", None)
    if hashing is _AS_TEXT and class_value(type(key), "__eq__", None) is _SAME_TEXT and is_subclass(type(key), str):
        return _key_within(_plain_text(key), depth, is_hashed)  # as the member of a `StrEnum`
    if hashing is _AS_NUMBER and class_value(type(key), "__eq__", None) is _SAME_NUMBER and is_subclass(type(key), int):
        return _plain_number(key)
    if depth and hashing is not _BY_ADDRESS and hashing is not _AS_TEXT and hashing is not _AS_MEMBER:
        if _is_tuple(key) and (is_hashed or _length_of(key) <= _MOST_MEMBERS):
            return tuple([_key_within(part, depth - 1, is_hashed) for part in _parts_of(key)]), None
        value = key.int if _is_uuid(key) else _value_of(key, depth) if is_hashed else None
        if value is not None:
            return address_of(type(key)), value, None
    if takes_weak_references(key):
        # The reference outlives its object, so a later one at that address differs. Its method hashes by identity.
        return ref(key).__call__
    return _BY_IDENTITY, address_of(key)


def _value_of(key: Any, depth: int) -> object:
    """Each request makes such a key of its own, so identity would tell apart what is one key. None for any other."""
    kind = type(key)
    if kind is frozenset and len(key) <= _MOST_MEMBERS:
        return frozenset([_key_within(part, depth - 1, True) for part in key])
    if kind is date or kind is timedelta or (kind is datetime and (key.tzinfo is None or key.tzinfo is UTC)):
        return key
    if kind is _ARGUMENTS:
        return _key_within(tuple(key), depth, True)
    definer = class_with(kind, "__eq__")
    if definer is getattr(sys.modules.get("pathlib"), "PurePath", _UNSET):
        parts = slot_value(key, _PARTS_OF_A_PATH, None)
        return _key_within(tuple(parts), depth, True) if type(parts) is list else None
    if definer is not kind or not _is_frozen_dataclass(kind):
        return None
    fields: Any = class_value(kind, "__dataclass_fields__", None)
    values = []
    for field in fields.values():
        if field.compare and field._field_type.name == "_FIELD":  # and no ClassVar or InitVar
            default = class_value(kind, field.name, None)
            if type(default) is MemberDescriptorType:
                values.append(slot_value(key, field.name, _UNSET))
            elif is_descriptor(default) or type(class_value(kind, "__dict__", None)) is not GetSetDescriptorType:
                return None
            else:
                values.append(own_value(key, field.name, _UNSET))
    return _key_within(tuple(values), depth, True)


def _is_frozen_dataclass(kind: type) -> bool:
    """With the equality that `dataclasses` writes."""
    options: Any = class_value(kind, "__dataclass_params__", None)
    equality = class_value(kind, "__eq__", None)
    if options is None or type(equality) is not FunctionType:
        return False
    return bool(options.frozen) and equality.__code__.co_filename == "<string>"


def takes_weak_references(owner: object) -> bool:
    """With no harm. Not one that the collector does not see: an extension may be freeing it, or refuse to resize it."""
    return has_weak_list(type(owner)) and is_tracked(owner)


def can_look_up(key: Any, depth: int = _DEEPEST) -> bool:
    """Whether its hash and its equality are Python's own."""
    if is_plain_key(key):
        return True
    kind = type(key)
    if _is_tuple(key):
        for part in _parts_of(key):
            if not depth or not can_look_up(part, depth - 1):
                return False
        return True
    hashing, equality = class_value(kind, "__hash__", None), class_value(kind, "__eq__", None)
    is_hashed_plainly = hashing is _BY_ADDRESS or hashing is _AS_TEXT or hashing is _AS_NUMBER or hashing is _AS_MEMBER
    is_compared_plainly = equality is _SAME or equality is _SAME_TEXT or equality is _SAME_NUMBER
    return (is_hashed_plainly and is_compared_plainly) or _is_uuid(key)
