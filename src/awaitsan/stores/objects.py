"""What a task does with the objects that stand for rows.

They come by ways that no plan shows, as from an identity map or a framework's dependency. So each read of an attribute
that is named like a column is noted as it runs.
"""

from collections.abc import Iterable
from typing import NamedTuple

from awaitsan.analysis.vocabulary import MUTATORS
from awaitsan.rules.case import UNKNOWN, Token, agree, is_scalar
from awaitsan.stores.rows import Mutation, Selection, fixed_by
from awaitsan.watching.calls import Calls
from awaitsan.watching.influence import Influences, influence_at
from awaitsan.watching.records import Access, Actor, Columns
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
    """For each column. Other rows, and objects that stand for none, may have an attribute of that name too."""
    found, row = {}, _row_of(mutation)
    for column, value in mutation.values.items():
        assignments = list(columns.assigned.get(column, {}).values())
        latest = max((item.tick for item in assignments), default=0)
        # One statement of a loop stands for all the objects that it has assigned to, which may be saved one by one.
        unsaved = [
            item for item in assignments if not item.saved_in or (item.tick == latest and row not in item.saved_in)
        ]
        if unsaved:
            found[column] = max(unsaved, key=lambda item: (_likeness(item.token, value), item.tick))
    return found


def note_saved(mutation: Mutation, assignments: Iterable[Access]) -> None:
    for assignment in assignments:
        assignment.saved_in = assignment.saved_in or set()
        assignment.saved_in.add(_row_of(mutation))


def _row_of(mutation: Mutation) -> object:
    return frozenset(fixed_by(mutation.where).items())


def _likeness(assigned: Token, sent: Token) -> int:
    if not is_scalar(assigned) or not is_scalar(sent):
        return 0
    return 1 if type(assigned) is type(sent) and assigned == sent else -1


def looks_at(mutation: Mutation, columns: Columns, calls: Calls) -> dict[str, list[Look]]:
    return {
        column: [Look(*seen, calls.reached_by(seen[0])) for seen in list(columns.consulted[column].values())]
        for column in mutation.values
        if columns.consulted.get(column)
    }
