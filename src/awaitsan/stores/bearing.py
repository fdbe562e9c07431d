"""How a read of a store bears on one column of a later write."""

from typing import NamedTuple

from awaitsan.finding import Store
from awaitsan.plan import AUGMENTED
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, agree, differ
from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.conflicts import Conflict
from awaitsan.stores.objects import Look
from awaitsan.stores.places import Place, words_in
from awaitsan.stores.questions import asks_only_for_truth, indexes_taken, no_new_row_can_overturn, tests_by_index
from awaitsan.stores.rows import ALL, Mutation, fixed_by
from awaitsan.stores.values import is_copy_of
from awaitsan.watching.influence import Influence, Influences, influence_at
from awaitsan.watching.records import Link


class Bearing(NamedTuple):
    derived: bool = False
    governed: bool = False
    common: Link | None = None  # the innermost call that is under way at both the read and the write
    holder: Link | None = None  # the innermost that takes the result to the write, or branches on it


def first_bearing(read: Read, write: Write) -> tuple[str, Bearing] | None:
    """With its column, or with none if it is on the write as a whole."""
    bearings = ((column, bearing_of(read, write, column)) for column in (*write.mutation.values, ""))
    return next((found for found in bearings if found[1].derived or found[1].governed), None)


def bearing_of(read: Read, write: Write, column: str) -> Bearing:
    assignment, mutation = write.assigned.get(column), write.mutation
    looks = [look for look in write.looks.get(column, ()) if look.access.tick > read.tick]
    if assignment is not None and assignment.tick > read.tick:
        return _through_the_object(read, write, column, looks)
    for adding in () if column else write.added:
        found = _through(read, "", adding.influences, None, [])
        if found.governed or (found.derived and _fills_a_gap(read, mutation)):
            return found._replace(governed=True)
    found = _through(read, column, write.place.influences, write.place, looks)
    if not column and found.derived and _fills_a_gap(read, mutation):
        return found._replace(governed=True)
    if any(look.is_to_change_it() for look in looks):
        return found._replace(derived=True)
    rows = read.selection.rows or ()
    value = mutation.values.get(column, UNKNOWN)
    # As an ORM does that saves every column.
    is_whole_row = len(mutation.values) > (1 if read.selection.gives_objects else 2)
    writes_back = is_whole_row and _writes_back(read, write, column)
    if mutation.table.store is not Store.SQL:  # a document may travel through any number of objects
        writes_back = any(is_copy_of(value, row.get(column, UNKNOWN)) for row in rows)
    return found._replace(derived=found.derived or writes_back)


def _fills_a_gap(read: Read, insert: Mutation) -> bool:
    """It adds one that an IN had asked for in vain. So a filter or a difference of the result has picked it."""
    selection = read.selection
    if selection.rows is None or read.leader is not None:
        return False
    for condition in selection.where:
        has_no_other_use = insert.refused_with or {*selection.columns} <= {condition.column, "id"}
        if condition.test == "in" and condition.holds_for(insert.values) and has_no_other_use:
            same = condition._replace(test="eq", value=insert.values[condition.column])
            if all(same.holds_for(row) is False for row in selection.rows):
                return True
    return False


def _writes_back(read: Read, write: Write, column: str) -> bool:
    value = write.mutation.values.get(column, UNKNOWN)
    return any(agree(value, row.get(column, UNKNOWN)) for row in read.selection.rows or ())


def _through_the_object(read: Read, write: Write, column: str, looks: list[Look]) -> Bearing:
    """The one that was assigned to came from the store, by whatever way."""
    assignment = write.assigned[column]
    site, data = assignment.site, assignment.site.plan.data
    if not _writes_back(read, write, column):  # so the old value, if that was a default, went unused
        data &= site.function.plan.alternatives.get(site.plan.statement, data)
    influences = write.place.influences_on(assignment, ignored=site.plan.data & ~data)
    found = _through(read, column, influences, None, looks)
    for look in write.looks.get(column, ()):
        is_of_another = look.access.address != assignment.address and not look.shows(read.selection, column)
        if is_of_another and look.access.site.function is site.function:
            data &= ~look.access.site.plan.bit  # as in `row.price = request.price`
    is_update = assignment.op is Op.UPDATE or any(_stands_at_an_update(call, column) for call in influences.values())
    is_from_itself = is_update or column in words_in(site.function, data)
    is_from_itself = is_from_itself or any(look.is_given_to(assignment, influences) for look in looks)
    is_tested = any(look.access.address == assignment.address and look.governs(influences) for look in looks)
    # A job's arguments cannot be told apart, so the object would pass for the value.
    is_in_doubt = assignment.actor.is_worker and not read.selection.is_only_a_test
    is_derived = found.derived and (not is_in_doubt or column in _words_used(influences))
    return Bearing(is_derived or is_from_itself, found.governed or is_tested, found.common, found.holder)


def _stands_at_an_update(call: Influence, column: str) -> bool:
    """As at `row.stock -= 1`, where a watched descriptor makes the store."""
    here = (site for site in call.function.plan.sites if site.statement == call.statement)
    return any(site.flags & AUGMENTED and site.label == column for site in here)


def left_the_object_stale(read: Read, write: Write, conflict: Conflict) -> bool:
    """An ORM gives an object that it has already, as it is. Even FOR UPDATE then leaves it with an earlier value."""
    column, assignment = conflict.column, write.assigned.get(conflict.column)
    if assignment is None or column not in write.looks:
        return False
    earlier = [other.selection for other in write.reads if other.tick < read.tick]
    return any(
        look.access.address == assignment.address
        and read.tick < look.access.tick < assignment.tick
        and differ(look.access.before, conflict.seen)
        and any(look.shows(selection, column) for selection in earlier)
        and look.is_behind(assignment, write.place.influences_on(assignment))
        for look in write.looks[column]
    )


def _through(read: Read, column: str, influences: Influences, place: Place | None, looks: list[Look]) -> Bearing:
    derived = governed = False
    common, holder, selection = None, None, read.selection
    for source, link in read.reached + read.fetched:
        influence = influence_at(source, link.frame, influences)
        if influence is not None and (place is None or place.is_inside(link.call)):
            derived |= bool(influence.data & source.bit)
            governed |= bool(influence.guards & source.bit)
            common, holder = common or link, holder or (link if derived or governed else None)
    if selection.table.store is Store.FILE:
        # With no contents, a cache that is filled twice would look like a race.
        return Bearing(derived and not (governed and selection.is_only_a_test), False, common, holder)
    if column and column == selection.peak and selection.is_only_a_test:
        return Bearing(derived, False, common, holder)
    if selection.is_all_members and selection.rows != [{ALL: ABSENT}]:
        governed = governed and not asks_only_for_truth(read, influences)
    if selection.table.store is Store.SQL and not column:
        governed = governed and not no_new_row_can_overturn(read, influences, derived)
    if selection.table.store is Store.SQL and column and selection.columns != (column,):
        # A row is more than this column. Its id may only have named the row, and a test only asked if it is there.
        columns = {*selection.columns, *(selection.rows[0] if selection.rows else ())}
        used = _words_used(influences)
        tested = {word for item in influences.values() for word in words_in(item.function, item.guards)}
        saves_an_object = place is not None and not place.has_arguments and not looks  # as `commit()` does
        may_go_unnamed = not used & columns and not selection.gives_objects and not saves_an_object
        position = selection.positions.get(column)
        if derived and position is not None and (taken := indexes_taken(read, influences)):
            may_go_unnamed &= None in taken or position in taken
        derived &= column in used or (may_go_unnamed and not columns.isdisjoint((column, ALL)))
        if tested and tested <= columns:
            # What was looked at on the way out of the query only went into a copy of the row.
            looks = [look for look in looks if not any(source in look.reached for source, _ in read.reached)]
        is_tested_by_its_object = any(look.is_mapped and look.governs(influences) for look in looks)
        is_tested_by_index = governed and any(tests_by_index(read, column, call) for call in influences.values())
        governed &= (
            column in tested or is_tested_by_its_object or is_tested_by_index or column in fixed_by(selection.where)
        )
    is_empty_handed = selection.is_only_a_test and selection.table.store is Store.SQL
    return Bearing(derived and not is_empty_handed, governed, common, holder)


def _words_used(influences: Influences) -> set[str]:
    return {word for item in influences.values() for word in words_in(item.function, item.data)}
