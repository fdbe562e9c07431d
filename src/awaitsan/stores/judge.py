"""Builds the cases for a write to a store, column by column, and asks the rule."""

import ast
from functools import cache, lru_cache
from typing import NamedTuple

from awaitsan.finding import Harm, Kind, Store
from awaitsan.plan import TRUTH
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, agree
from awaitsan.rules.stores import Change, StoreCase, verdict
from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.conflicts import Conflict, are_apart, conflicts_of, was_not_seen
from awaitsan.stores.places import Place, changes_a_parameter, influences_of, words_in
from awaitsan.stores.rows import ALL, fixed_by, is_copy_of
from awaitsan.watching.influence import Influences, influence_at
from awaitsan.watching.race import Race
from awaitsan.watching.records import Link
from awaitsan.watching.sites import Source

_OPS = {Change.SET: Op.SET, Change.COMPUTE: Op.UPDATE, Change.INSERT: Op.APPEND, Change.DELETE: Op.REMOVE}


class _Bearing(NamedTuple):
    derived: bool = False
    governed: bool = False
    holder: Link | None = None


def bears_on(read: Read, write: Write) -> bool:
    return any(any(_bearing(read, write, column)[:2]) for column in ("", *write.mutation.values))


def find_race(write: Write, reads: list[Read], others: list[Write]) -> tuple[Race, Write] | None:
    earliest, bearing_on = min(read.tick for read in reads), cache(lambda read, column: _bearing(read, write, column))
    for other in others:
        if (other.not_before <= earliest and other is not others[0]) or are_apart(write, other):
            continue  # there may be thousands, if as many tasks run at once
        settled: set[str] = set()  # columns on which a later read bears
        for read in reversed(reads):
            if _shares_what_was_read(read, write, other):
                continue
            for conflict in conflicts_of(read.selection, write.mutation, other.mutation):
                bearing = bearing_on(read, conflict.column)
                if conflict.column in settled or not (bearing.derived or bearing.governed or _is_handed(read)):
                    continue
                if not (read.selection.is_only_a_test and read.selection.table.store is Store.FILE):
                    settled.add(conflict.column)
                # A write that was on its way while the read was counts only if the values show that it came later.
                is_shown = other is others[0] and was_not_seen(conflict)
                if other.not_before > read.tick or (is_shown and other.tick > read.place.access.tick):
                    kind = verdict(_case(read, write, conflict, bearing))
                    if isinstance(kind, Kind):
                        read.is_spent = True
                        return _race(kind, read, write, other, conflict), other
    return None


def _shares_what_was_read(read: Read, write: Write, other: Write) -> bool:
    """As where a file is loaded once, and each child changes that one object and saves it."""
    if read.selection.table.store is not Store.FILE or not other.place.actor.descends_from(read.place.actor, read.tick):
        return False
    return any(changes_a_parameter(call.function, call.data) for call in write.place.influences.values())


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
        # With no contents, a cache that is filled twice would look like a race.
        return _Bearing(derived and not (governed and selection.is_only_a_test), False, holder)
    if column and column == selection.peak and selection.is_only_a_test:
        return _Bearing(derived, False, holder)
    if selection.is_all_members and selection.rows != [{ALL: ABSENT}]:
        governed = governed and not _is_only_tested_for_truth(read, influences)
    if selection.table.store is Store.SQL and column and selection.columns != (column,):
        # A row is more than this column. Its id may only have named the row, and a test only asked if it is there.
        columns = {*selection.columns, *(selection.rows[0] if selection.rows else ())}
        used = {word for item in influences.values() for word in words_in(item.function, item.data)}
        tested = {word for item in influences.values() for word in words_in(item.function, item.guards)}
        derived &= column in used or (not used & columns and not columns.isdisjoint((column, ALL)))
        governed &= column in tested or column in fixed_by(selection.where)
    is_empty_handed = selection.is_only_a_test and selection.table.store is Store.SQL
    return _Bearing(derived and not is_empty_handed, governed, holder)


def _is_only_tested_for_truth(read: Read, influences: Influences) -> bool:
    """As in `if session:`. To add to it, or to change a field, leaves that true."""
    for source, link in read.reached:
        planned, influence = source.function.plan, influence_at(source, link.frame, influences)
        deciding = planned.branched | planned.returned if influence is None else influence.guards
        for site in planned.sites:
            deciding &= ~site.bit if site.flags & TRUTH else -1
        uses = [point for point in planned.points if (point.given | (point.receiver or 0)) & source.bit]
        if any(point.bit & deciding for point in uses) or (influence is not None and influence.passed & source.bit):
            return False
    return True


def _is_handed(read: Read) -> bool:
    is_content = not read.selection.is_only_a_test and read.is_held()
    return is_content and any(source.bit & source.function.plan.handed for source, _ in read.reached + read.fetched)


def _case(read: Read, write: Write, conflict: Conflict, bearing: _Bearing) -> StoreCase:
    mine, column, selection = write.mutation, conflict.column, read.selection
    value = mine.values.get(column, UNKNOWN)
    # Having found the rows that it looked for, as it does a parent, the task was not asking for room.
    finds_no_room = not column and bool(selection.rows) and not selection.is_only_a_test
    learns_who_won = mine.tells_who_was_first and column in mine.values and write.place.is_result_tested()
    takes_a_number = mine.change is Change.INSERT and bool(column) and column == selection.peak
    return StoreCase(
        mine.change_of(column),
        conflict.other,
        derived=bearing.derived,
        governed=bearing.governed and not (finds_no_room and not mine.refused_with and len(selection.where) == 0),
        handed=_is_handed(read),
        is_conditional=mine.is_conditional or learns_who_won,
        is_unchanged=agree(conflict.seen, conflict.theirs),
        was_missing=conflict.seen is ABSENT,
        is_same_value=agree(value, conflict.theirs),
        is_used_as_cache=not selection.is_only_a_test and any(s.is_used or s.is_returned for s in read.rows_reach()),
        is_still_there=selection.has_only_found_it or mine.needs_it_there,
        takes_the_same_number=takes_a_number,
        is_refused=bool(mine.refused_with),
        # Any caller can cure a number that was refused, by trying again.
        is_handled=bearing.holder is not None
        and write.place.handles(mine.refused_with, bearing.holder, takes_a_number),
    )


def _race(kind: Kind, read: Read, write: Write, other: Write, conflict: Conflict) -> Race:
    mine, table = write.mutation, write.mutation.table
    first = read.place.as_first()
    first.source = read.reached[-1][0]
    if table.store is not Store.SQL:
        cure = f"{table.store}-{'update' if kind is Kind.LOST_UPDATE else 'check'}"
    elif not conflict.column or mine.change is Change.INSERT:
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
