"""Finds the columns or fields in which another's write concerns both a read and a write."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from awaitsan.finding import Store
from awaitsan.rules.case import ABSENT, UNKNOWN, Token, agree, differ
from awaitsan.rules.stores import Change
from awaitsan.stores.accesses import Write
from awaitsan.stores.journal import Search
from awaitsan.stores.rows import ALL, SCORE, Mutation, Row, Selection, fixed_by, keys_in, satisfies
from awaitsan.stores.values import as_key

_MOST_FIELDS_FILED = 16  # of one write. A wider one is met by every search


class Conflict(NamedTuple):
    column: str  # empty for the set of rows
    seen: Token
    theirs: Token
    other: Change


def was_not_seen(conflict: Conflict) -> bool:
    if conflict.seen is ABSENT:
        return conflict.other is Change.INSERT or differ(ABSENT, conflict.theirs)
    # Values of two types may be one value to the server, unless one is NULL.
    is_comparable = type(conflict.seen) is type(conflict.theirs) or conflict.seen is None or conflict.theirs is None
    return is_comparable and differ(conflict.seen, conflict.theirs)


def conflicts_of(read: Selection, mine: Mutation, theirs: Mutation) -> Iterator[Conflict]:
    if read.table.store is not Store.SQL:
        yield from _in_fields(read, mine, theirs)
        return
    if (mine.change is Change.INSERT or mine.may_insert) and (theirs.change is Change.INSERT or theirs.may_insert):
        if _adds_to_selection(read, mine, theirs):
            yield Conflict("", ABSENT if read.rows == [] else UNKNOWN, UNKNOWN, Change.INSERT)
            number = mine.values.get(read.peak)
            if type(number) is int and number == theirs.values.get(read.peak) and number != read.highest:
                yield Conflict(read.peak, UNKNOWN, number, Change.INSERT)
    elif _moves_into(read, mine) and _moves_into(read, theirs) and keys_in(mine.where) != keys_in(theirs.where):
        yield Conflict("", ABSENT, UNKNOWN, Change.INSERT)
    if mine.change is Change.SET and theirs.change is Change.SET and not mine.refused_with:
        if theirs.guesses_its_key and satisfies(theirs.values, mine.where) is False:
            return
        found_by = read.joined + read.where
        known, asked = fixed_by(found_by), {*read.columns, *fixed_by(read.where)}
        rows = [{**fixed_by(mine.where), **known}] if read.rows is None else [{**known, **row} for row in read.rows]
        for row in rows:
            if mine.touches(row, found_by) and theirs.touches(row, found_by):
                for column in mine.values:
                    if column in theirs.values and {column, ALL} & asked:
                        yield Conflict(
                            column, row.get(column, UNKNOWN), theirs.values[column], theirs.change_of(column)
                        )
                return
        are_upserts = mine.may_insert and theirs.may_insert and keys_in(mine.where) == keys_in(theirs.where)
        if read.rows == [] and read.columns and are_upserts:
            # What a hit would not have given, such as the time of a cache's entry, may differ.
            for name in [name for name in mine.values if name in asked or ALL in asked] or mine.values:
                if name in theirs.values:
                    yield Conflict(name, ABSENT, theirs.values[name], Change.SET)


def are_apart(write: Write, other: Write) -> bool:
    """Whether they set different rows, or different fields of a key."""
    mine, theirs = write.mutation, other.mutation
    if mine.table.store is not Store.SQL:
        is_named = mine.change is not Change.INSERT and ALL not in mine.values and ALL not in theirs.values
        return is_named and mine.values.keys().isdisjoint(theirs.values)
    if mine.change is Change.SET and theirs.change is Change.SET:
        for column, value in write.fixed.items():
            if differ(value, other.fixed.get(column, UNKNOWN)):
                return True
    return False


def searches_for_conflicts(reads: list[Selection], write: Write) -> list[list[Search]]:
    """What `Journal.since` needs to give each write that can conflict with this one, and few others."""
    mine = write.mutation
    if mine.table.store is not Store.SQL:
        if ALL in mine.values or (mine.change is Change.INSERT and any(read.columns == (ALL,) for read in reads)):
            return [[]]
        return [[Search(_fields_of, "", (ALL, *mine.values))]]
    needs = [
        [Search(_value_left, column, (value, UNKNOWN)) for column, value in keys_in(read.where).items()]
        for read in reads
        if (mine.change is Change.INSERT and not mine.may_insert) or _moves_into(read, mine)
    ]
    if mine.change is Change.SET:
        needs.append([Search(_row_set, column, (value, UNKNOWN)) for column, value in write.fixed.items()])
    return needs


def _fields_of(write: Write, _: str) -> Iterable[Token]:
    return write.mutation.values if len(write.mutation.values) <= _MOST_FIELDS_FILED else (ALL,)


def _value_left(write: Write, column: str) -> Iterable[Token]:
    return (as_key(write.mutation.values.get(column, write.fixed.get(column, UNKNOWN))),)


def _row_set(write: Write, column: str) -> Iterable[Token]:
    return (write.fixed.get(column, UNKNOWN),) if write.mutation.change is Change.SET else ()


def _adds_to_selection(read: Selection, mine: Mutation, theirs: Mutation) -> bool:
    if mine.may_insert:
        return False  # it works whether or not the row is there
    ours, others = ({**fixed_by(item.where), **item.values} for item in (mine, theirs))
    if read.rows and "id" in fixed_by(read.where) and "id" not in others:
        return False  # the server gives it a new one
    # A task that had asked the same through a join is taken to add to what it asked about.
    where = read.where + tuple([item for item in read.joined if item.column in others and item not in theirs.asked])
    if satisfies(ours, where) is False or (outcome := satisfies(others, where)) is False:
        return False
    if read.rows and not read.is_only_a_test and any(_is_same_row(row, others) for row in read.rows):
        return False
    unsure = [condition.column for condition in where if condition.holds_for(others) is None]
    is_alike = all(agree(_loosely(ours, column), _loosely(others, column)) for column in unsure)
    return bool(outcome) or (is_alike and any(condition.column in others for condition in where))


def _loosely(row: Row, column: str) -> Token:
    """A condition that is not understood is most often one that ignores case."""
    value = as_key(row.get(column, ABSENT))
    return value.lower() if type(value) is str else value


def _moves_into(read: Selection, write: Mutation) -> bool:
    """Whether it gives its row a value that the read had looked for, as a new address that was found to be free."""
    if not read.found_none or write.may_insert or write.values.keys().isdisjoint(fixed_by(read.where)):
        return False
    return bool(satisfies({**fixed_by(write.where), **write.values}, read.where))


def may_claim_a_value(read: Selection, mine: Mutation) -> bool:
    """Then it concerns the writes of other rows too."""
    return mine.change is Change.SET and _moves_into(read, mine)


def _is_same_row(seen: Row, inserted: Row) -> bool:
    return bool(seen) and all(not differ(value, seen.get(column, UNKNOWN)) for column, value in inserted.items())


def _in_fields(read: Selection, mine: Mutation, theirs: Mutation) -> Iterator[Conflict]:
    seen = read.rows[0] if read.rows else {}
    unlisted = ABSENT if seen.get(ALL) is ABSENT else UNKNOWN  # a key that was not there had no field
    reads_all = read.columns == (ALL,)
    concerns_any = ALL in mine.values or (mine.change is Change.INSERT and reads_all and bool(mine.values))
    for field, value in theirs.values.items():
        if read.where and satisfies({SCORE: value}, read.where) is False:
            continue
        shared = [*mine.values] if field == ALL else [field] if concerns_any or field in mine.values else []
        for column in shared:
            if reads_all or column == ALL or column in seen:
                yield Conflict(column, seen.get(column, unlisted), value, theirs.change_of(field))
