"""Builds the cases for a write to a store, column by column, and asks the rule."""

from functools import cache, reduce
from operator import or_

from awaitsan.finding import Harm, Kind, Store
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, agree
from awaitsan.rules.stores import Change, StoreCase, verdict
from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.advice import cure_for
from awaitsan.stores.bearing import Bearing, bearing_of, left_the_object_stale
from awaitsan.stores.conflicts import Conflict, are_apart, conflicts_of, may_claim_a_value, was_not_seen
from awaitsan.stores.idleness import Idleness, idleness_of
from awaitsan.stores.origins import origins_of
from awaitsan.stores.places import changes_a_parameter
from awaitsan.stores.questions import asks_only_for_none
from awaitsan.stores.titles import state_of
from awaitsan.watching.race import Race
from awaitsan.watching.records import Link, Stamp
from awaitsan.watching.sites import Source

_OPS = {Change.SET: Op.SET, Change.COMPUTE: Op.UPDATE, Change.INSERT: Op.APPEND, Change.DELETE: Op.REMOVE}


def find_race(write: Write, reads: list[Read], others: list[Write]) -> tuple[Race, Write] | None:
    earliest, bearing_on = min(read.tick for read in reads), cache(lambda read, column: bearing_of(read, write, column))
    claims = any(may_claim_a_value(read.selection, write.mutation) for read in reads)
    met: set[str] = set()  # the columns on which a later one of the others conflicts
    for other in others:
        overwritten = frozenset(met)
        is_overwritten = bool(met) and (
            write.mutation.change is not Change.SET or met.issuperset(write.mutation.values)
        )
        if (other.not_before <= earliest and is_overwritten) or (not claims and are_apart(write, other)):
            continue  # there may be thousands, if as many tasks run at once
        settled: set[str] = set()  # columns on which a later read bears
        found: set[str] = set()  # and those that one only found to be still there, only passed on, or tested too early
        was_not_refreshed = False
        for read in reversed(reads):
            if not is_a_rival(other, write, read) or _shares_what_was_read(read, write, other):
                continue
            for conflict in conflicts_of(read.selection, write.mutation, other.mutation):
                met.add(conflict.column)
                bearing = bearing_on(read, conflict.column)
                if conflict.column in settled or not (bearing.derived or bearing.governed or _is_handed(read)):
                    continue
                if left_the_object_stale(read, write, conflict):
                    was_not_refreshed = True
                    continue
                if conflict.column in found and not bearing.derived:
                    continue
                is_only_passed_on = not (bearing.derived or bearing.governed or _is_merged(read, reads))
                # A write that was on its way while the read was counts only if the values show that it came later.
                is_shown = conflict.column not in overwritten and was_not_seen(conflict)
                is_stale = other.not_before > read.tick or (is_shown and other.tick > read.place.access.tick)
                if read.selection.has_only_found_it or is_only_passed_on or (is_stale and not bearing.derived):
                    found.add(conflict.column)
                elif not (read.selection.is_only_a_test and read.selection.table.store is Store.FILE):
                    settled.add(conflict.column)
                if is_stale:
                    case = _case(read, write, conflict, bearing)
                    if isinstance(kind := verdict(case), Kind):
                        read.spent += (write.place.source, *write.mutation.values)
                        cure = "sql-refresh" if was_not_refreshed else cure_for(kind, case, write.mutation, conflict)
                        return _race(kind, cure, read, bearing, write, other, conflict), other
    return None


def is_a_rival(other: Write, write: Write, read: Read) -> bool:
    """The write of a child that was started since the read is its parent's own."""
    theirs, actor = other.place.actor, write.place.actor
    return not other.is_void and theirs is not actor and not theirs.descends_from(actor, read.place.access.tick)


def _shares_what_was_read(read: Read, write: Write, other: Write) -> bool:
    """As where a file is loaded once, and each child changes that one object and saves it."""
    if read.selection.table.store is not Store.FILE or not other.place.actor.descends_from(read.place.actor, read.tick):
        return False
    return any(changes_a_parameter(call.function, call.data) for call in write.place.influences.values())


def _is_merged(read: Read, reads: list[Read]) -> bool:
    """Whether one call is given both what it found and what an earlier read did."""
    source = read.reached[-1][0]
    earlier = [item.reached[-1][0] for item in reads if item.tick < read.tick]
    bits = reduce(or_, [item.bit for item in earlier if item.function is source.function], 0) & ~source.bit
    calls = (point.given | (point.receiver or 0) for point in source.function.plan.points)
    return any(given & source.bit and given & bits for given in calls)


def _is_handed(read: Read) -> bool:
    is_content = not read.selection.is_only_a_test and read.is_held()
    return is_content and any(source.bit & source.function.plan.handed for source, _ in read.reached + read.fetched)


def _case(read: Read, write: Write, conflict: Conflict, bearing: Bearing) -> StoreCase:
    mine, column, selection = write.mutation, conflict.column, read.selection
    value = mine.values.get(column, UNKNOWN)
    # Having found the rows that it looked for, as it does a parent, the task was not asking for room.
    finds_no_room = not column and bool(selection.rows) and not selection.is_only_a_test
    is_told = mine.is_counted_after or (mine.tells_who_was_first and column in mine.values)
    idleness = idleness_of(read, write, column) if bearing.governed and mine.change is Change.SET else Idleness()
    finds_it_gone = mine.needs_it_there and conflict.other is Change.DELETE
    takes_a_number = mine.change is Change.INSERT and bool(column) and column == selection.peak
    return StoreCase(
        mine.change_of(column) if column or mine.table.store is not Store.SQL else Change.INSERT,
        conflict.other,
        derived=bearing.derived,
        governed=bearing.governed and not (finds_no_room and not mine.refused_with and len(selection.where) == 0),
        handed=_is_handed(read),
        resets_a_count=value == (b"0" if type(value) is bytes else 0) and selection.columns == (column,),
        is_conditional=mine.is_conditional or finds_it_gone or (is_told and write.place.is_result_tested()),
        is_checked_again=column in mine.bounded,
        is_locked=selection.locked_by is not None and selection.locked_by.are_held and mine.change is Change.SET,
        is_unchanged=agree(conflict.seen, conflict.theirs),
        was_missing=conflict.seen is ABSENT,
        is_same_value=agree(value, conflict.theirs),
        is_used_as_cache=not selection.is_only_a_test and _is_put_to_use(read.rows_reach()),
        is_idle=idleness.is_idle,
        only_spares_it=idleness.only_spares_it,
        is_still_there=selection.has_only_found_it or mine.needs_it_there or _is_still_set(read, write, conflict),
        takes_the_same_number=takes_a_number,
        is_refused=bool(mine.refused_with),
        # Any caller can cure a number that was refused, by trying again.
        is_handled=bearing.common is not None
        and write.place.handles(mine.refused_with, bearing.common, takes_a_number),
    )


def _is_still_set(read: Read, write: Write, conflict: Conflict) -> bool:
    """The task only tested a lone column for None, as for whether its row is there."""
    if read.selection.table.store is not Store.SQL or read.selection.columns != (conflict.column,):
        return False
    is_set = read.selection.found_a_value and conflict.theirs is not None
    return is_set and asks_only_for_none(read, write.place.influences)


def _is_put_to_use(reached: list[Source]) -> bool:
    """Whether the value is used, or returned by a call that tests it. A mark such as "already sent" is only tested."""
    for source in reached:
        is_passed_up = source.is_returned and not source.only_chooses
        if source.is_used or not is_passed_up or source.is_branched:
            return source.is_used or is_passed_up
    return True


def _race(kind: Kind, cure: str, read: Read, bearing: Bearing, write: Write, other: Write, conflict: Conflict) -> Race:
    mine, table = write.mutation, write.mutation.table
    harm = Harm.ERROR if mine.refused_with else Harm.LOST if kind is Kind.LOST_UPDATE else Harm.REPEATED
    change = conflict.other if conflict.column or other.mutation.may_insert else other.mutation.change
    theirs, then = other.place.as_access(_OPS[change]), write.place.as_access(_OPS[mine.change])
    error, state = "a unique violation" if mine.refused_with else "", state_of(read, conflict.column)
    origin, changes = origins_of(read, write, conflict.column, bearing)
    race = Race(kind, _first(read, bearing.holder), theirs, then, harm, error, False, table.store, state, cure)
    return race._replace(origin=origin, changes=changes)


def _first(read: Read, holder: Link | None) -> Stamp:
    first = read.place.as_first()
    first.source = read.reached[-1][0]
    if holder is not None:
        first.frame, first.hops = holder.frame, int(holder.frame != first.frame)
    return first
