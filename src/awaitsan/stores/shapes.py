"""A statement with gaps for its parameters, and how to fill them in."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any, NamedTuple

from awaitsan.rules.case import UNKNOWN, Marker, Token
from awaitsan.rules.stores import Change
from awaitsan.stores.rows import ALL, MOST_AT_ONCE, Condition, Mutation, Row, Selection, Table
from awaitsan.stores.values import as_key, token_of
from awaitsan.watching.layouts import classes_of, namespace_of_class

COMPUTED = Marker("computed by the server")
MOST_ROWS = 64  # of a longer result, only its WHERE tells which rows it has
_WRITTEN_IN_C = MethodDescriptorType, WrapperDescriptorType

Term = object  # a literal, a `Parameter`, a marker, or a tuple of those


class Choices(NamedTuple):
    """The array of `= ANY(...)`."""

    array: Term


class IfGiven(NamedTuple):
    """`SET name = COALESCE(?, name)`, which writes nothing if it is given a NULL."""

    value: Term


class Parameter(NamedTuple):
    key: int | str


class Test(NamedTuple):
    column: str
    test: str
    term: Term


class Sides(NamedTuple):
    """Of an OR."""

    tests: tuple[tuple[Test, ...], ...]


class Result(NamedTuple):
    """As far as it can be seen without consuming it."""

    rows: Sequence[Any] | None = None
    names: Iterable[str] = ()
    changed: int = -1  # how many rows
    cursor: object = None  # from which its rows may be fetched later


def _built_in(owner: object, name: str) -> Any:
    """The method that is written in C. One that a row's class puts in its place is the program's, and must not run."""
    methods = (namespace_of_class(kind).get(name) for kind in classes_of(owner))
    return next((method for method in methods if type(method) in _WRITTEN_IN_C), None)


def _item_of(holder: Any, key: int | str) -> object:
    if type(holder) is tuple:
        return holder[key]  # type: ignore[index]
    if issubclass(type(holder), dict) and not dict.__contains__(holder, key):
        raise KeyError(key)  # and no `__missing__` runs
    if (method := _built_in(holder, "__getitem__")) is None:
        raise TypeError
    return method(holder, key)


def names_in(rows: Sequence[object]) -> Iterable[str]:
    keys = _built_in(rows[0], "keys") if rows else None
    return () if keys is None else list(keys(rows[0]))


def _value(term: Term, given: Any) -> Token:
    if type(term) is Parameter:
        try:
            return token_of(_item_of(given, term.key))
        except (LookupError, TypeError):
            return UNKNOWN
    if type(term) is Sides:
        return tuple([_conditions(side, given) for side in term.tests])
    if type(term) is IfGiven:
        return _value(term.value, given)
    if type(term) is Choices:
        return _choices(term.array, given)
    if type(term) is tuple:
        choices = tuple(_value(item, given) for item in term)
        return UNKNOWN if UNKNOWN in choices else choices
    return UNKNOWN if term is COMPUTED else token_of(term)


def _choices(array: Term, given: Any) -> Token:
    try:
        items = _item_of(given, array.key) if type(array) is Parameter else None
    except (LookupError, TypeError):
        return UNKNOWN
    if type(items) is not list and type(items) is not tuple:
        return UNKNOWN
    return _value(tuple(items), given) if len(items) <= MOST_AT_ONCE else UNKNOWN


def _conditions(tests: tuple[Test, ...], given: Any) -> tuple[Condition, ...]:
    return tuple([Condition(column, test, _operand(test, _value(term, given))) for column, test, term in tests])


def _operand(test: str, value: Any) -> Token:
    return frozenset(map(as_key, value)) if test == "in" and value is not UNKNOWN else value


class ReadShape(NamedTuple):
    table: str
    tests: tuple[Test, ...]
    # Of its columns in the result; none for a count and its like. None for one that only goes into an expression.
    # That of `ALL` is 0 or -1, if its columns are at that end.
    positions: Mapping[str, int | None]
    peak: str = ""
    highest_at: int | None = None  # where in the result the aggregate of that stands, unless something is added to it
    locks: bool = False  # FOR UPDATE
    joined: tuple[Test, ...] = ()

    def filled(self, table: Table, given: Any, result: Result) -> Selection:
        selection = Selection(table, _conditions(self.tests, given), tuple(self.positions), peak=self.peak)
        selection.is_only_a_test, selection.joined = not self.positions, _conditions(self.joined, given)
        self.note_result(selection, result)
        return selection

    def note_result(self, selection: Selection, result: Result) -> None:
        selection.rows = None
        if self.positions and result.rows is not None and len(result.rows) <= MOST_ROWS:
            names = [name.lower() for name in result.names]
            selection.positions = self._positions_among(names)
            selection.rows = _rows_of(result.rows, selection.positions, len(names))
        if self.positions and result.rows:
            selection.found_some, selection.found_a_value = True, _value(Parameter(0), result.rows[0]) is not None
        selection.found_none = result.rows is not None and (not result.rows or self._is_a_zero(result.rows))
        if self.highest_at is not None and result.rows:
            with suppress(LookupError, TypeError):
                selection.highest = token_of(_item_of(result.rows[0], self.highest_at))
        elif selection.rows:
            selection.highest = selection.rows[0].get(self.peak, UNKNOWN)

    def _is_a_zero(self, rows: Sequence[object]) -> bool:
        if self.positions or self.peak:
            return False
        count = _value(Parameter(0), rows[0])
        return type(count) in (int, bool) and not count

    def _positions_among(self, names: list[str]) -> dict[str, int]:
        positions = {name: index for name, index in self.positions.items() if index is not None and name != ALL}
        return _positions_of_all(names, self.positions[ALL]) | positions if ALL in self.positions else positions


def _rows_of(rows: Sequence[object], positions: Mapping[str, int], width: int) -> list[Row] | None:
    try:
        in_order = [_in_order(row, width) for row in rows]
        return [{name: token_of(_item_of(row, index)) for name, index in positions.items()} for row in in_order]
    except (LookupError, TypeError):
        return None


def _positions_of_all(names: list[str], end: int | None) -> dict[str, int]:
    """The tables of a join may have columns of one name."""
    counts, pairs = Counter(names), list(enumerate(names))
    return {name: index for index, name in (pairs[::-1] if end == 0 else pairs) if end is not None or counts[name] == 1}


def _in_order(row: Any, width: int) -> object:
    """A driver may give each row as a dict."""
    return tuple(row.values()) if type(row) is dict and len(row) == width else row


class WriteShape(NamedTuple):
    table: str
    change: Change
    values: Mapping[str, Term]
    tests: tuple[Test, ...]
    may_insert: bool = False
    is_conditional: bool = False
    unnamed: tuple[Term, ...] = ()
    bounded: frozenset[str] = frozenset()  # by the WHERE of an upsert
    guesses_its_key: bool = False
    is_nested: bool = False  # in a WITH or among several statements, where the count of rows is another's

    def filled(self, table: Table, given: Any, is_counted: bool) -> Mutation:
        """With no count of the rows that it changed, a WHERE on a column that it sets has to stand for a refusal."""
        values = {column: _value(term, given) for column, term in self.values.items()}
        for column, term in self.values.items():
            if type(term) is IfGiven and values[column] is None:
                del values[column]
        computed = frozenset([column for column, term in self.values.items() if term is COMPUTED])
        is_guarded = any(test.column in values for test in self.tests) or (self.is_nested and len(self.tests) > 1)
        is_counted = is_counted and not self.is_nested
        may_be_refused = not is_counted and not self.may_insert and is_guarded
        where = _conditions(self.tests, given)
        return Mutation(
            table,
            self.change,
            values,
            where,
            computed,
            self.bounded | {test.column for test in where if test.bounds(values.get(test.column, UNKNOWN))},
            (self.is_conditional and not is_counted) or may_be_refused,
            self.may_insert,
            unnamed=tuple([_value(term, given) for term in self.unnamed]),
            guesses_its_key=self.guesses_its_key,
            is_partial=any(condition.test == "in" and condition.value is UNKNOWN for condition in where),
        )


class Shape(NamedTuple):
    reads: tuple[ReadShape, ...] = ()
    writes: tuple[WriteShape, ...] = ()
    returns_rows: bool = False  # one for each that it writes

    def changed_by(self, result: Result) -> int:
        if self.writes and all(write.is_nested for write in self.writes):
            return -1
        return len(result.rows) if self.returns_rows and result.rows is not None else result.changed
