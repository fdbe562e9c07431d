"""What was read and written, in a form that suits SQL and Redis alike. A Redis key is a table of one row."""

import datetime
import operator
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from awaitsan import late
from awaitsan.finding import Store
from awaitsan.rules.case import UNKNOWN, Token, agree
from awaitsan.rules.stores import Change

ALL = "*"  # stands for every column
SCORE = "score"  # of a member of a sorted set
Row = Mapping[str, Token]
# The rows or fields of one write that are noted, and its keys that nobody has read. More would flood the ledger.
MOST_AT_ONCE = 256

_LONGEST_KEPT = 64
_LONGEST_COMPARED = 1024
_LEAST_WORDS, _LEAST_SHARE = 4, 0.75
_PLAIN = frozenset({int, float, bool, type(None), datetime.datetime, datetime.date, datetime.time})
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "in": lambda value, choices: value in choices,
}


class Text(NamedTuple):
    length: int
    digest: int
    opening: str | bytes


def is_copy_of(written: Token, read: Token) -> bool:
    """Whether a document has most of the words of an earlier one, as when a task loads it, edits it and saves it."""
    old, new = _words_of(read), _words_of(written)
    return len(old) >= _LEAST_WORDS and len(old & new) >= _LEAST_SHARE * len(old)


def _words_of(token: Token) -> set[str]:
    text = token.opening if type(token) is Text else token
    return set(re.findall(r"\w+", text.decode("latin-1") if type(text) is bytes else text if type(text) is str else ""))


def token_of(value: Any) -> Token:
    """Small values stand for themselves, so that a condition can be tried on them. They never leave the process."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if issubclass(kind, int):  # Django gives psycopg a subclass for each width
        return int.__int__(value)
    if kind is str or kind is bytes:
        return value if len(value) <= _LONGEST_KEPT else Text(len(value), hash(value), value[:_LONGEST_COMPARED])
    if kind.__name__ == "Decimal" and kind.__module__ == "decimal":
        sign, digits, exponent = value.as_tuple()  # nearly all else makes a context for the task, or sets its flags
        return number_in("-" * sign + ("inf" if exponent == "F" else f"{''.join(map(str, digits))}e{exponent}"))
    return str(value) if kind.__name__ == "UUID" else value if kind.__module__ == "fractions" else UNKNOWN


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


class Condition(NamedTuple):
    column: str
    test: str  # a key of `_TESTS`, or empty for one that is not understood
    value: Token

    def bounds(self, value: Token) -> bool:
        return self.test in ("lt", "le", "gt", "ge") and agree(self.value, value)

    def holds_for(self, row: Row) -> bool | None:
        """None where that cannot be told."""
        value = row.get(self.column, UNKNOWN)
        if not self.test or value is UNKNOWN or self.value is UNKNOWN:
            return None
        try:
            return bool(_TESTS[self.test](value, self.value))
        except TypeError:
            return None


def fixed_by(conditions: tuple[Condition, ...]) -> Row:
    return {column: value for column, test, value in conditions if test == "eq" and value is not UNKNOWN}


class Table(NamedTuple):
    store: Store
    server: object
    name: object  # a Redis key is the program's data, and is never shown


@dataclass(slots=True)
class Locks:
    """Those of one transaction, on rows."""

    are_held: bool = True


@dataclass(slots=True)
class Selection:
    """A read."""

    table: Table
    where: tuple[Condition, ...] = ()
    columns: tuple[str, ...] = (ALL,)
    rows: list[Row] | None = None  # None if they could not all be seen
    is_only_a_test: bool = False  # of whether something is there, or how many
    found_none: bool = False  # no row came back, or a count of zero
    has_only_found_it: bool = False  # it asked whether a key or a field is there, and it is
    is_all_members: bool = False  # of a Redis hash or set
    gives_objects: bool = False  # and no tuples, so a value that comes from a column has named it
    locked_by: Locks | None = None  # if it was FOR UPDATE
    peak: str = ""  # the column of which it asks for the highest value
    highest: Token = UNKNOWN  # that value, if it came back as it is
    spelling: str = ""  # of a file's path


@dataclass(slots=True)
class Mutation:
    """A write."""

    table: Table
    change: Change
    values: Row  # UNKNOWN where the server computes it
    where: tuple[Condition, ...] = ()
    computed: frozenset[str] = frozenset()
    bounded: frozenset[str] = frozenset()  # columns that it moves only one way: `SET best = 7 WHERE best < 7`
    is_conditional: bool = False
    may_insert: bool = False  # an upsert
    refused_with: frozenset[str] = frozenset()  # the names of the error's classes
    tells_who_was_first: bool = False  # its reply says whether a member was new
    is_counted_after: bool = False  # its pipeline goes on to ask how many members there are
    needs_it_there: bool = False  # it changes a member only if that is there
    unnamed: tuple[Token, ...] = ()  # the values of an INSERT that lists no columns
    is_partial: bool = False  # it also wrote rows or fields that are not noted

    def change_of(self, column: str) -> Change:
        return Change.COMPUTE if column in self.computed else self.change

    def touches(self, row: Row) -> bool:
        """Whether something shows that it is about this row, and nothing shows otherwise."""
        outcomes = [condition.holds_for(row) for condition in self.where if condition.test in ("eq", "in")]
        return not self.where or (True in outcomes and False not in outcomes)


def satisfies(row: Row, where: tuple[Condition, ...]) -> bool | None:
    outcomes = [condition.holds_for(row) for condition in where]
    return False if False in outcomes else None if None in outcomes else True
