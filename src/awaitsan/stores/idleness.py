"""Whether the test of a column or a key decides anything besides one write there, as `if not note.seen` may not."""

from functools import reduce
from operator import or_
from typing import NamedTuple

from awaitsan.finding import Store
from awaitsan.plan import COMPARED, DEREFERENCED, RANKED, SPARES_A_STORE, Sources
from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.places import words_in
from awaitsan.stores.questions import tests_by_index
from awaitsan.watching.influence import Influence, Influences, influence_at


class Idleness(NamedTuple):
    is_idle: bool = False
    only_spares_it: bool = False  # the test compares the value with the one that is then written


def idleness_of(read: Read, write: Write, column: str) -> Idleness:
    if len(write.mutation.values) > 1:
        return Idleness()
    assignment = write.assigned.get(column)
    if assignment is None or assignment.tick < read.tick:
        influences, own = write.place.influences, set()
    else:
        influences, own = write.place.influences_on(assignment), {assignment.site.plan.statement}
    inner, *callers = influences.values()
    tests = _tests_in(inner, read, write, column, influences)
    # A caller's test also governs whatever else the calls below it do.
    if not tests or any(_tests_in(caller, read, write, column, influences) for caller in callers):
        return Idleness()
    planned, sender = inner.function.plan, write.place.source
    if sender.function is inner.function and sender.point is not None:
        own.add(sender.point.statement)
    governed = {statement for statement, guards in planned.work.items() if guards & tests}
    no_calls = reduce(or_, [site.bit for site in planned.sites], sender.bit)
    calls = {point.bit for point in planned.points if point.statement in governed and point.bit & ~no_calls}
    is_by_a_call = assignment is not None and assignment.site.name == "setattr"
    if len(calls) > is_by_a_call or tests & planned.returned or not governed <= own:
        return Idleness()
    new_values = {site.text for site in planned.sites if site.bit & inner.data}
    looks = [site for site in planned.sites if site.bit & tests and site.label and site.text not in new_values]
    is_spared = bool(looks) and all(site.flags & SPARES_A_STORE for site in looks)
    return Idleness(True, is_spared or (assignment is None and _equates_what_it_sends(read, inner, tests)))


def _equates_what_it_sends(read: Read, call: Influence, tests: Sources) -> bool:
    """As in `if row["name"] != name`, before a statement that is given `name`."""
    sites = [site for site in call.function.plan.sites if site.bit & tests and not site.flags & DEREFERENCED]
    of_the_read = reduce(or_, [source.bit for source, _ in read.reached + read.fetched], tests)
    of_the_row = [point.bit for point in call.function.plan.points if (point.receiver or 0) & of_the_read]
    is_sent = call.guards & call.data & ~reduce(or_, of_the_row, of_the_read)
    return bool(sites and is_sent) and all(site.flags & COMPARED and not site.flags & RANKED for site in sites)


def _tests_in(call: Influence, read: Read, write: Write, column: str, influences: Influences) -> Sources:
    reached = [item for look in write.looks.get(column, ()) for item in look.reached.items()]
    if read.selection.table.store is not Store.SQL or read.selection.columns == (column,):
        reached += [(source, link.frame) for source, link in read.reached + read.fetched]
    bits = [source.bit for source, frame in reached if influence_at(source, frame, influences) is call]
    tests = [site.bit for site in call.function.plan.sites if site.bit & call.guards]
    bits += [bit for bit in tests if column in words_in(call.function, bit)]
    return reduce(or_, bits, tests_by_index(read, column, call)) & call.guards
