"""What was read and written, in a form that suits SQL and Redis alike. A Redis key is a table of one row."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from awaitsan.finding import Store
from awaitsan.rules.case import UNKNOWN, Token, agree
from awaitsan.rules.stores import Change
from awaitsan.stores.values import as_key

ALL = "*"  # stands for every column
SCORE = "score"  # of a member of a sorted set
Row = Mapping[str, Token]
# The rows or fields of one write that are noted, and its keys that nobody has read. More would flood the ledger.
MOST_AT_ONCE = 256
MATCHES = "matches"  # an equality such as `lower(name) = ?`, whose value is its form and its own values
EITHER = "either"  # an OR, whose value has the conditions of each side
THROUGH = "through"  # a key by which a table joins one that is narrowed down, whose parameters are its value

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
_TESTS: dict[str, Callable[[Any, Any], bool]] = _ORDERS | {
    "eq": lambda value, other: as_key(value) == as_key(other),
    "ne": lambda value, other: as_key(value) != as_key(other),
    "in": lambda value, choices: as_key(value) in choices,
}


class Condition(NamedTuple):
    column: str
    test: str  # one of those above, or empty for one that is not understood
    value: Token

    def bounds(self, value: Token) -> bool:
        return self.test in _ORDERS and agree(self.value, value)

    def holds_for(self, row: Row) -> bool | None:
        """None where that cannot be told."""
        if self.test == EITHER:
            sides: Any = self.value
            outcomes = [satisfies(row, side) for side in sides]
            return True if True in outcomes else None if None in outcomes else False
        value = row.get(self.column, UNKNOWN)
        if self.test not in _TESTS or value is UNKNOWN or self.value is UNKNOWN:
            return None
        try:
            return bool(_TESTS[self.test](value, self.value))
        except TypeError:
            return None

    def picks_the_same_as(self, others: tuple["Condition", ...]) -> bool | None:
        """For one that `MATCHES`. None if none of those has its form."""
        spellings: list[Any] = [other.value for other in (self, *others) if other[:2] == self[:2]]
        alike = [item for item in spellings[1:] if UNKNOWN not in (item, spellings[0]) and item[0] == spellings[0][0]]
        return spellings[0] in alike if alike else None


def fixed_by(conditions: tuple[Condition, ...]) -> Row:
    return {column: value for column, test, value in conditions if test == "eq" and value is not UNKNOWN}


def keys_in(conditions: tuple[Condition, ...]) -> Row:
    """As `fixed_by`, for a comparison with those of another statement."""
    return {column: as_key(value) for column, value in fixed_by(conditions).items()}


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
    joined: tuple[Condition, ...] = ()  # what a join asks of its rows, if they have such a column
    positions: Mapping[str, int] = field(default_factory=dict)  # of the columns of `rows`, in a row of the result
    found_some: bool = False  # rows with its columns came back
    found_a_value: bool = False  # the first of those is not NULL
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
    guesses_its_key: bool = False  # of an upsert that does not name it
    asked: frozenset[Condition] = frozenset()  # `THROUGH` which its task had read that table
    is_partial: bool = False  # it also wrote rows or fields that are not noted

    def change_of(self, column: str) -> Change:
        return Change.COMPUTE if column in self.computed else self.change

    def touches(self, row: Row, found_by: tuple[Condition, ...]) -> bool:
        """Whether something shows that it is about this row, and nothing shows otherwise."""
        outcomes = [condition.holds_for(row) for condition in self.where if condition.test in ("eq", "in")]
        outcomes += [condition.picks_the_same_as(found_by) for condition in self.where if condition.test == MATCHES]
        return not self.where or (True in outcomes and False not in outcomes)


def satisfies(row: Row, where: tuple[Condition, ...]) -> bool | None:
    outcomes = [condition.holds_for(row) for condition in where]
    return False if False in outcomes else None if None in outcomes else True
