"""Finds the program's own statements behind a read and a write, which may go through the same helpers as all others."""

from typing import NamedTuple

from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.bearing import Bearing
from awaitsan.stores.places import site_of_call
from awaitsan.watching.records import Access
from awaitsan.watching.sites import Site


class Origins(NamedTuple):
    holder: Site | None  # where the call that holds the window asked for the read
    changes: tuple[Site, ...]  # where an ORM's object was changed or added, outermost first


def origins_of(read: Read, write: Write, column: str, bearing: Bearing) -> Origins:
    holder = None if bearing.holder is None else site_of_call(bearing.holder)
    assignment = write.assigned.get(column)
    if assignment is not None and assignment.tick > read.tick:
        return Origins(holder, (*_caller_of_a_helper(assignment), assignment.site))
    return Origins(holder, tuple([place.access.site for place in write.added[-1:] if not column]))


def _caller_of_a_helper(assignment: Access) -> list[Site]:
    """That is a method of the object, or one that sets whichever attribute it is told to."""
    text, caller = assignment.site.plan.text, assignment.callers
    is_in_a_helper = text.startswith("self.") or ".<" in text
    return [site_of_call(caller)] if is_in_a_helper and caller and caller.source and caller.source.point else []
