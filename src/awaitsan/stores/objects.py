"""What a task does with the objects that stand for rows.

They come by ways that no plan shows, as from an identity map or a framework's dependency. So each read of an attribute
that is named like a column is noted as it runs.
"""

from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from awaitsan.analysis.vocabulary import MUTATORS
from awaitsan.rules.case import UNKNOWN, Token, agree, is_scalar
from awaitsan.stores.places import Place
from awaitsan.stores.rows import Mutation, Row, Selection, fixed_by
from awaitsan.stores.values import as_key, token_of_field
from awaitsan.watching.calls import Calls
from awaitsan.watching.influence import Influences, influence_at
from awaitsan.watching.layouts import namespace_of
from awaitsan.watching.records import Access, Actor, Columns, Location
from awaitsan.watching.sites import Source

_MOST_COLUMNS = 1024  # as where a task makes its queries up


class Look(NamedTuple):
    """One such read."""

    access: Access
    is_mapped: bool  # its class has a descriptor there, as a model has and a request's body has not
    is_a_container: bool
    reached: dict[Source, int]  # by being returned, each with its frame

    def governs(self, influences: Influences) -> bool:
        found = ((source, influence_at(source, frame, influences)) for source, frame in self.reached.items())
        return any(influence is not None and influence.guards & source.bit for source, influence in found)

    def is_given_to(self, assignment: Access, influences: Influences) -> bool:
        """Whether a caller has added to this value, of the same object. Any other may be a default that went unused."""
        site = self.access.site
        if self.access.address != assignment.address or site.function is assignment.site.function:
            return False
        summed = site.plan.bit & site.function.plan.summed
        return any(call.function is site.function and call.data & summed for call in influences.values())

    def is_behind(self, assignment: Access, influences: Influences) -> bool:
        site, store = self.access.site, assignment.site
        feeds_it = site is store or (site.function is store.function and site.plan.bit & store.plan.data != 0)
        return feeds_it or self.governs(influences)

    def shows(self, selection: Selection, column: str) -> bool:
        """Whether it found a value that this query had given."""
        return any(agree(self.access.before, row.get(column, UNKNOWN)) for row in selection.rows or ())

    def is_to_change_it(self) -> bool:
        """Whether it got a container, as from a JSON column, that its function changes in place."""
        planned, bit = self.access.site.function.plan, self.access.site.plan.bit
        on_containers = (site for site in planned.sites if site.text and not site.bit)
        changes = {site.statement for site in on_containers if site.label in MUTATORS or not site.label}
        on_it = {point.statement for point in planned.points if (point.receiver or 0) & bit}
        return self.is_mapped and self.is_a_container and not changes.isdisjoint(on_it)


def follow_objects(actor: Actor, selection: Selection) -> None:
    columns = actor.columns = actor.columns or Columns()
    for column in selection.columns:
        if len(columns.consulted) < _MOST_COLUMNS:
            columns.consulted.setdefault(column, {})


def has_left_out(mutation: Mutation, columns: Columns) -> bool:
    return len(columns.consulted) >= _MOST_COLUMNS and not mutation.values.keys() <= columns.consulted.keys()


def assignments_behind(mutation: Mutation, columns: Columns) -> dict[str, Access]:
    """Another row, or an object that stands for none, may have an attribute with a column's name too."""
    found = {}
    for column, value in mutation.values.items():
        assignments = sorted(columns.assigned.get(column, {}).values(), key=lambda item: -item[0].tick)
        assignments = [item for item in assignments if item[1].is_mapped] or assignments
        assignments = [item for item in assignments if _is_of_the_row(item[1], mutation)] or assignments
        latest_first = (access for access, _ in assignments)
        if unsaved := list(takewhile(partial(_may_be_behind, _row_of(mutation), value), latest_first)):
            found[column] = next((access for access in unsaved if not _is_another(access.token, value)), unsaved[0])
    return found


def _is_of_the_row(attribute: Location, mutation: Mutation) -> bool:
    fields = namespace_of(attribute.ref and attribute.ref()) or {}
    sent = fixed_by(mutation.where).items()
    key = [(token_of_field(fields[name]), value) for name, value in sent if name in fields]
    return bool(key) and not any(_is_another(*pair) for pair in key)


def _may_be_behind(row: object, value: Token, assignment: Access) -> bool:
    """One statement of a loop stands for all its objects, and a save of a whole row sends a value again."""
    return assignment.saved_in is None or not _is_another(assignment.saved_in.get(row, UNKNOWN), value)


def note_saved(mutation: Mutation, assignments: dict[str, Access]) -> None:
    for column, assignment in assignments.items():
        assignment.saved_in = assignment.saved_in or {}
        assignment.saved_in[_row_of(mutation)] = mutation.values[column]


def _row_of(mutation: Mutation) -> object:
    return mutation.table, frozenset(fixed_by(mutation.where).items())


def places_of(mutation: Mutation, added: Iterable[tuple[Place, Row]]) -> list[Place]:
    """Where this new row may have been given to an ORM. Its values may have changed since."""
    rows = list(added)
    sent = mutation.values.items()
    alike = [place for place, row in rows if not any(_is_another(row.get(name), value) for name, value in sent)]
    return list({place.source: place for place in alike or [place for place, _ in rows[-1:]]}.values())


def _is_another(given: Token, sent: Token) -> bool:
    """Only of one type, since an ORM converts values on their way."""
    return type(given) is type(sent) and is_scalar(given) and as_key(given) != as_key(sent)


def looks_at(mutation: Mutation, columns: Columns, calls: Calls) -> dict[str, list[Look]]:
    return {
        column: [Look(*seen, calls.reached_by(seen[0])) for seen in list(columns.consulted[column].values())]
        for column in mutation.values
        if columns.consulted.get(column)
    }
