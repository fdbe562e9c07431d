"""The values that go to a store or come from it, as tokens. Those never leave the process."""

import datetime
import re
import sys
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from awaitsan import late
from awaitsan.rules.case import UNKNOWN, Token
from awaitsan.watching.layouts import classes_of

_LONGEST_KEPT = 64
_LONGEST_COMPARED = 1024
_LEAST_WORDS, _LEAST_SHARE = 4, 0.75
_DATES = frozenset({datetime.date})  # not under a name of its own, which freezegun would replace
_PLAIN = _DATES | {int, float, bool, type(None), datetime.timedelta}
_TIMES = frozenset({datetime.datetime, datetime.time})
_ZONES = frozenset({"datetime.timezone", "zoneinfo.ZoneInfo"})  # any other has code that may not run
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}")


class Text(NamedTuple):
    length: int
    digest: int
    opening: str | bytes


def token_of(value: Any) -> Token:
    """Small values stand for themselves, so that a condition can be tried on them."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is str or kind is bytes:
        return value if len(value) <= _LONGEST_KEPT else Text(len(value), hash(value), value[:_LONGEST_COMPARED])
    if kind in _TIMES:
        return _if_comparable(value)
    for base in () if issubclass(kind, type) else classes_of(value):
        if convert := _BY_CLASS.get(_name_of(base)):
            return convert(base, value)
    return str(value) if kind.__name__ == "UUID" else UNKNOWN


def _name_of(kind: type) -> str:
    return type.__repr__(kind)[8:-2]


def token_of_field(value: object) -> Token:
    """Of an ORM's object. Whether the name of an enum's member is sent, or its value, is up to the ORM."""
    return UNKNOWN if issubclass(type(value), Enum) else token_of(value)


def number_in(text: str) -> Token:
    """The float that is spelt so, which a server takes it for too, or else the exact fraction."""
    try:
        near = float(text)
        if abs(near) in (0, float("inf")) or len(text.partition("e")[0].strip("-0.")) <= sys.float_info.dig:
            return near
        fraction = late.module("fractions").Fraction
        return near if fraction(repr(near)) == fraction(text) else fraction(text)
    except ValueError:
        return UNKNOWN


def _of_decimal(base: Any, value: object) -> Token:
    sign, digits, exponent = base.as_tuple(value)  # nearly all else makes a context for the task, or sets its flags
    return number_in("-" * sign + ("inf" if exponent == "F" else f"{''.join(map(str, digits))}e{exponent}"))


def _if_comparable(time: Any) -> Token:
    return time if time.tzinfo is None or _name_of(type(time.tzinfo)) in _ZONES else UNKNOWN


def _as_text(base: Any, value: object) -> Token:
    return token_of(base.__str__(value))


# Each takes the class too, since the methods of a subclass are the program's, and must not run.
_BY_CLASS: dict[str, Callable[[Any, Any], Token]] = {
    "int": lambda base, value: base.__int__(value),
    "float": lambda base, value: base.__float__(value),
    "datetime.datetime": lambda base, value: _if_comparable(base.combine(base.date(value), base.timetz(value))),
    "datetime.date": lambda base, value: base.fromordinal(base.toordinal(value)),
    "enum.Enum": lambda base, value: token_of(vars(value).get("_name_", UNKNOWN)),
    "decimal.Decimal": _of_decimal,
    "fractions.Fraction": lambda base, value: value if type(value) is base else UNKNOWN,
    **dict.fromkeys(("bytes", "bytearray", "memoryview"), lambda base, value: token_of(bytes(memoryview(value)))),
    **dict.fromkeys(("str", "uuid.UUID", "ipaddress.IPv4Address", "ipaddress.IPv6Address"), _as_text),
}


def as_key(token: Any) -> Token:
    """A server converts a text to the type of the column that it is compared with, as an id from a URL is."""
    if type(token) is not str:
        return token.isoformat() if type(token) in _DATES else token
    if _UUID.fullmatch(token):
        return token.replace("-", "").lower()
    return int(token) if _INTEGER.fullmatch(token) else token


def is_copy_of(written: Token, read: Token) -> bool:
    """Whether a document has most of the words of an earlier one, as when a task loads it, edits it and saves it."""
    old, new = _words_of(read), _words_of(written)
    return len(old) >= _LEAST_WORDS and len(old & new) >= _LEAST_SHARE * len(old)


def _words_of(token: Token) -> set[str]:
    text = token.opening if type(token) is Text else token
    return set(re.findall(r"\w+", text.decode("latin-1") if type(text) is bytes else text if type(text) is str else ""))
