"""Finds the program's own statements behind a read and a write, which may go through the same helpers as all others."""

from typing import NamedTuple

from awaitsan.plan import AUGMENTED, FunctionPlan, Sources
from awaitsan.rules.stores import Change
from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.bearing import Bearing, first_bearing
from awaitsan.stores.places import Place, site_of_call
from awaitsan.stores.titles import state_of
from awaitsan.watching.contention import window_at
from awaitsan.watching.records import Access, Link
from awaitsan.watching.sites import Site, Source, Window


class Origins(NamedTuple):
    origin: Site | None  # the statement that tells this race from others
    changes: tuple[Site, ...]  # where an ORM's object was changed or added, outermost first


class Crossing(NamedTuple):
    """A window, as coverage and doubling know it."""

    window: Window
    holder: Source | None
    act: Site


def crossing_of(read: Read, write: Write) -> Crossing | None:
    if (found := first_bearing(read, write)) is None:
        return None
    column, bearing = found
    changes, holder = origins_of(read, write, column, bearing).changes, bearing.holder
    act = changes[0] if changes else write.place.access.site
    # A framework may have carried the row to the function that changes it.
    place = site_of_call(holder) if holder else changes[0] if changes else site_of_call(read.reached[-1][1])
    state = state_of(read, column if write.mutation.change is Change.SET else "")
    window = window_at(place.function, place.plan.line, state, "", place.plan.bit)
    return Crossing(window, holder.source if holder else None, act)


def origins_of(read: Read, write: Write, column: str, bearing: Bearing) -> Origins:
    asked = None if bearing.holder is None else site_of_call(bearing.holder)
    assignment = write.assigned.get(column)
    if assignment is None or assignment.tick < read.tick:
        added = _where_added(write.added[-1]) if write.added and not column else ()
        return Origins(asked or next(iter(added), None), added)
    site, changes = assignment.site, _where_assigned(assignment)
    is_a_setter = not site.plan.flags & AUGMENTED and _are_parameters(site.plan.data, site.function.plan)
    return Origins(asked if asked and is_a_setter and changes[0] is site else changes[0], changes)


def _where_assigned(assignment: Access) -> tuple[Site, ...]:
    """A helper is a method of the row's object, or sets whichever attribute it is told to."""
    text = assignment.site.plan.text
    is_in_a_helper = text.rpartition(".")[0] == "self" or ".<" in text
    return _with_its_caller(assignment.site, assignment.callers if is_in_a_helper else None)


def _where_added(place: Place) -> tuple[Site, ...]:
    """A helper adds whichever object it is given."""
    point, callers = place.source.point, place.access.callers
    is_in_a_helper = point is not None and _are_parameters(point.given, place.source.function.plan)
    return _with_its_caller(place.access.site, callers if is_in_a_helper else None)


def _with_its_caller(site: Site, caller: Link | None) -> tuple[Site, ...]:
    return (site_of_call(caller), site) if caller and caller.source and caller.source.point else (site,)


def _are_parameters(sources: Sources, function: FunctionPlan) -> bool:
    return 0 < sources < 1 << 2 * len(function.parameters)
