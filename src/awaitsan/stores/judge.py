"""Builds the cases for a write to a store, column by column, and asks the rule."""

import ast
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from awaitsan.finding import Harm, Kind, Store
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, Token, agree, differ
from awaitsan.rules.stores import Change, StoreCase, verdict
from awaitsan.stores.places import Place, influences_of, words_in
from awaitsan.stores.rows import ALL, Mutation, Row, Selection, fixed_by, is_copy_of, satisfies
from awaitsan.watching.influence import Influences, influence_at
from awaitsan.watching.race import Race
from awaitsan.watching.records import Access, Link
from awaitsan.watching.sites import Source

_OPS = {Change.SET: Op.SET, Change.COMPUTE: Op.UPDATE, Change.INSERT: Op.APPEND, Change.DELETE: Op.REMOVE}


class Interest:
    """All reads of a table share one, so it lives for as long as any is remembered."""

    __slots__ = ("__weakref__",)


class Read:
    __slots__ = ("place", "selection", "tick", "interest", "reached", "fetched", "is_spent")

    def __init__(self, place: Place, selection: Selection, tick: int, interest: Interest) -> None:
        self.place, self.selection, self.tick = place, selection, tick  # when its answer came
        self.interest = interest
        self.reached = place.reached()
        self.fetched: list[tuple[Source, Link]] = []  # as `reached`, for a later call that gave the rows of a cursor
        self.is_spent = False

    def repeats(self, earlier: "Read") -> bool:
        # Not by identity: the test of a `while` is compiled twice.
        is_same_call = (
            earlier.reached[-1][0].point is self.reached[-1][0].point and earlier.place.actor is self.place.actor
        )
        return is_same_call and (earlier.selection.where, earlier.selection.columns) == (
            self.selection.where,
            self.selection.columns,
        )

    def is_held(self) -> bool:
        holders = self.reached[-1:] + self.fetched[-1:]
        return any(source.is_wanted and link.call and link.call.frame is not None for source, link in holders)

    def rows_reach(self) -> list[Source]:
        return [source for source, _ in self.fetched or self.reached]

    def lasts(self) -> bool:
        """Whether it still counts when its statement has run again."""
        source = self.reached[-1][0]
        return not source.bit & source.function.plan.replaced


class Write:
    __slots__ = ("place", "mutation", "fixed", "reads", "assigned", "added", "tick", "not_before", "is_void")

    def __init__(self, place: Place, mutation: Mutation, reads: list[Read]) -> None:
        self.place, self.mutation, self.reads = place, mutation, reads
        self.fixed = fixed_by(mutation.where)
        self.assigned: dict[str, Access] = {}  # where the task set the attributes that have these columns' names
        self.added: Place | None = None
        self.tick = self.not_before = 0  # it took effect between these two
        self.is_void = False


class _Bearing(NamedTuple):
    derived: bool = False
    governed: bool = False
    holder: Link | None = None


class _Conflict(NamedTuple):
    column: str  # empty for the set of rows
    seen: Token
    theirs: Token
    other: Change


def bears_on(read: Read, write: Write) -> bool:
    return any(any(_bearing(read, write, column)[:2]) for column in ("", *write.mutation.values))


def find_race(write: Write, reads: list[Read], others: list[Write]) -> tuple[Race, Write] | None:
    earliest, bearing_on = min(read.tick for read in reads), cache(lambda read, column: _bearing(read, write, column))
    for other in others:
        if (other.not_before <= earliest and other is not others[0]) or _are_apart(write, other):
            continue  # there may be thousands, if as many tasks run at once
        settled: set[str] = set()  # columns on which a later read bears
        for read in reversed(reads):
            for conflict in _conflicts(read.selection, write.mutation, other.mutation):
                bearing = bearing_on(read, conflict.column)
                if conflict.column in settled or not (bearing.derived or bearing.governed or _is_handed(read)):
                    continue
                settled.add(conflict.column)
                # A write that was on its way while the read was counts only if the values show that it came later.
                is_shown = other is others[0] and _was_not_seen(conflict)
                if other.not_before > read.tick or (is_shown and other.tick > read.place.access.tick):
                    kind = verdict(_case(read, write, conflict, bearing))
                    if isinstance(kind, Kind):
                        read.is_spent = True
                        return _race(kind, read, write, other, conflict), other
    return None


def _was_not_seen(conflict: _Conflict) -> bool:
    if conflict.seen is ABSENT:
        return conflict.other is Change.INSERT or differ(ABSENT, conflict.theirs)
    return type(conflict.seen) is type(conflict.theirs) and differ(conflict.seen, conflict.theirs)


def _conflicts(read: Selection, mine: Mutation, theirs: Mutation) -> Iterator[_Conflict]:
    if read.table.store is not Store.SQL:
        yield from _in_fields(read, mine, theirs)
        return
    if (mine.change is Change.INSERT or mine.may_insert) and (theirs.change is Change.INSERT or theirs.may_insert):
        if _adds_to_selection(read, mine, theirs):
            yield _Conflict("", ABSENT if read.rows == [] else UNKNOWN, UNKNOWN, Change.INSERT)
    if mine.change is Change.SET and theirs.change is Change.SET:
        rows = [fixed_by(mine.where)] if read.rows is None else read.rows
        for row in [{**fixed_by(read.where), **row} for row in rows]:
            if mine.touches(row) and theirs.touches(row):
                for column in mine.values:
                    if column in theirs.values and {column, ALL} & {*read.columns, *fixed_by(read.where)}:
                        yield _Conflict(
                            column, row.get(column, UNKNOWN), theirs.values[column], theirs.change_of(column)
                        )
                return
        if read.rows == [] and mine.may_insert and theirs.may_insert and fixed_by(mine.where) == fixed_by(theirs.where):
            yield from (
                _Conflict(name, ABSENT, theirs.values[name], Change.SET)
                for name in mine.values
                if name in theirs.values
            )


def _are_apart(write: Write, other: Write) -> bool:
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


def _adds_to_selection(read: Selection, mine: Mutation, theirs: Mutation) -> bool:
    if mine.may_insert:
        return False  # it works whether or not the row is there
    ours, others = ({**fixed_by(item.where), **item.values} for item in (mine, theirs))
    if satisfies(ours, read.where) is False or (outcome := satisfies(others, read.where)) is False:
        return False
    if read.rows and not read.is_only_a_test and any(_is_same_row(row, others) for row in read.rows):
        return False
    unsure = [condition.column for condition in read.where if condition.holds_for(others) is None]
    is_alike = all(agree(ours.get(column, ABSENT), others.get(column, ABSENT)) for column in unsure)
    return bool(outcome) or (is_alike and any(condition.column in others for condition in read.where))


def _is_same_row(seen: Row, inserted: Row) -> bool:
    return all(not differ(value, seen.get(column, UNKNOWN)) for column, value in inserted.items())


def _in_fields(read: Selection, mine: Mutation, theirs: Mutation) -> Iterator[_Conflict]:
    seen = read.rows[0] if read.rows else {}
    unlisted = ABSENT if seen.get(ALL) is ABSENT else UNKNOWN  # a key that was not there had no field
    columns = {*read.columns, ALL}
    reads_all = ALL in read.columns
    concerns_any = ALL in mine.values or (mine.change is Change.INSERT and reads_all and bool(mine.values))
    for field in theirs.values:
        shared = [*mine.values] if field == ALL else [field] if concerns_any or field in mine.values else []
        for column in shared:
            if reads_all or column in columns:
                yield _Conflict(column, seen.get(column, unlisted), theirs.values[field], theirs.change_of(field))


def _bearing(read: Read, write: Write, column: str) -> _Bearing:
    assignment, mutation = write.assigned.get(column), write.mutation
    if assignment is not None and assignment.tick > read.tick:
        site = assignment.site
        found = _through(read, column, influences_of(assignment), None)
        # The object came from the store, by whatever way.
        is_from_itself = assignment.op is Op.UPDATE or column in words_in(site.function, site.plan.data)
        return found._replace(derived=found.derived or is_from_itself)
    if not column and write.added is not None and (found := _through(read, "", write.added.influences, None)).governed:
        return found
    found = _through(read, column, write.place.influences, write.place)
    rows = read.selection.rows or ()
    value = mutation.values.get(column, UNKNOWN)
    # As an ORM does that saves every column.
    writes_back = len(mutation.values) > 2 and any(agree(value, row.get(column, UNKNOWN)) for row in rows)
    if mutation.table.store is not Store.SQL:  # a document may travel through any number of objects
        writes_back = any(is_copy_of(value, row.get(column, UNKNOWN)) for row in rows)
    return found._replace(derived=found.derived or writes_back)


def _through(read: Read, column: str, influences: Influences, place: Place | None) -> _Bearing:
    derived = governed = False
    holder = None
    for source, link in read.reached + read.fetched:
        influence = influence_at(source, link.frame, influences)
        if influence is not None and (place is None or place.is_inside(link.call)):
            derived |= bool(influence.data & source.bit)
            governed |= bool(influence.guards & source.bit)
            holder = holder or link
    selection = read.selection
    if selection.table.store is Store.FILE:
        return _Bearing(derived, False, holder)  # with no contents, a cache filled twice would look like a race
    if selection.table.store is Store.SQL and column and selection.columns != (column,):
        # A row is more than this column. Its id may only have named the row, and a test only asked if it is there.
        columns = {*selection.columns, *(selection.rows[0] if selection.rows else ())}
        used = {word for item in influences.values() for word in words_in(item.function, item.data)}
        tested = {word for item in influences.values() for word in words_in(item.function, item.guards)}
        derived &= column in used or (not used & columns and not columns.isdisjoint((column, ALL)))
        governed &= column in tested or column in fixed_by(selection.where)
    is_empty_handed = selection.is_only_a_test and selection.table.store is Store.SQL
    return _Bearing(derived and not is_empty_handed, governed, holder)


def _is_handed(read: Read) -> bool:
    is_content = not read.selection.is_only_a_test and read.is_held()
    return is_content and any(source.bit & source.function.plan.handed for source, _ in read.reached + read.fetched)


def _case(read: Read, write: Write, conflict: _Conflict, bearing: _Bearing) -> StoreCase:
    mine, column, selection = write.mutation, conflict.column, read.selection
    value = mine.values.get(column, UNKNOWN)
    # Having found the rows that it looked for, as it does a parent, the task was not asking for room.
    finds_no_room = not column and bool(selection.rows) and not selection.is_only_a_test
    return StoreCase(
        mine.change_of(column),
        conflict.other,
        derived=bearing.derived,
        governed=bearing.governed and not (finds_no_room and not mine.refused_with and len(selection.where) == 0),
        handed=_is_handed(read),
        is_conditional=mine.is_conditional,
        is_unchanged=agree(conflict.seen, conflict.theirs),
        was_missing=conflict.seen is ABSENT,
        is_same_value=agree(value, conflict.theirs),
        is_used_as_cache=not selection.is_only_a_test and any(s.is_used or s.is_returned for s in read.rows_reach()),
        is_refused=bool(mine.refused_with),
        is_handled=bearing.holder is not None and write.place.handles(mine.refused_with, bearing.holder),
    )


def _race(kind: Kind, read: Read, write: Write, other: Write, conflict: _Conflict) -> Race:
    mine, table = write.mutation, write.mutation.table
    first = read.place.as_first()
    first.source = read.reached[-1][0]
    if table.store is not Store.SQL:
        cure = f"{table.store}-{'update' if kind is Kind.LOST_UPDATE else 'check'}"
    elif not conflict.column:
        cure = "sql-violation" if mine.refused_with else "sql-insert"
    else:
        family = "sqlite" if "sqlite" in str(table.server) else "sql"
        value = mine.values.get(conflict.column)
        is_counted = type(value) in (int, float) and not agree(value, conflict.seen)
        cure = f"{family}-{'check' if kind is Kind.CHECK_THEN_ACT else 'update' if is_counted else 'rewrite'}"
    harm = Harm.ERROR if mine.refused_with else Harm.LOST if kind is Kind.LOST_UPDATE else Harm.REPEATED
    theirs, then = other.place.as_access(_OPS[conflict.other]), write.place.as_access(_OPS[mine.change])
    error = "a unique violation" if mine.refused_with else ""
    return Race(kind, first, theirs, then, harm, error, False, table.store, state_of(read, conflict.column), cure)


def state_of(read: Read, column: str) -> str:
    table = read.selection.table
    if table.store is Store.SQL:
        names = [column] if column else sorted({condition.column for condition in read.selection.where})
        return f"{table.name}.{names[0]}" if len(names) == 1 else f"{table.name}({', '.join(names)})".removesuffix("()")
    if table.store is Store.FILE:
        return f"file {read.selection.spelling}"
    return f"Redis key {_first_argument(read.place.source)}".strip()


@lru_cache(maxsize=256)
def _first_argument(source: Source) -> str:
    """As the source spells it. The value itself may be a secret."""
    assert source.point is not None
    first, start, last, end = source.point.span
    lines = [source.function.module.line(number).encode() for number in range(first, last + 1)]
    lines[-1] = lines[-1][:end]
    try:
        tree = ast.parse("(" + b"\n".join([lines[0][start:], *lines[1:]]).decode() + "\n)", mode="eval")
    except (SyntaxError, ValueError):
        return ""
    call = next((node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args), None)
    return "" if call is None else ast.unparse(call.args[0])[:80]
