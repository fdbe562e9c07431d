"""What a task does with the objects that stand for rows.

They come by ways that no plan shows, as from an identity map or a framework's dependency. So each read of an attribute
that is named like a column is noted as it runs.
"""

from typing import NamedTuple

from awaitsan.analysis.vocabulary import MUTATORS
from awaitsan.rules.case import UNKNOWN, agree
from awaitsan.stores.rows import Mutation, Selection
from awaitsan.watching.calls import Calls
from awaitsan.watching.influence import Influences, influence_at
from awaitsan.watching.records import Access, Actor
from awaitsan.watching.sites import Source

_MOST_COLUMNS = 1024  # as where a task makes its queries up


class Look(NamedTuple):
    """One such read."""

    access: Access
    reached: dict[Source, int]  # by being returned, each with its frame

    def governs(self, influences: Influences) -> bool:
        found = ((source, influence_at(source, frame, influences)) for source, frame in self.reached.items())
        return any(influence is not None and influence.guards & source.bit for source, influence in found)

    def shows(self, selection: Selection, column: str) -> bool:
        """Whether it found a value that this query had given."""
        return any(agree(self.access.before, row.get(column, UNKNOWN)) for row in selection.rows or ())

    def is_to_change_it(self) -> bool:
        """Whether it got a container, as from a JSON column, that its function changes in place."""
        planned, bit = self.access.site.function.plan, self.access.site.plan.bit
        changes = {site.statement for site in planned.sites if site.label in MUTATORS or not (site.label or site.bit)}
        on_it = {point.statement for point in planned.points if (point.receiver or 0) & bit}
        return self.access.size >= 0 and not changes.isdisjoint(on_it)


def follow_objects(actor: Actor, selection: Selection) -> None:
    if actor.assigned is None or actor.consulted is None:
        actor.assigned, actor.consulted = {}, {}
    for column in selection.columns:
        if column not in actor.consulted and len(actor.consulted) < _MOST_COLUMNS:
            actor.consulted[column] = {}


def looks_at(mutation: Mutation, actor: Actor, calls: Calls) -> dict[str, list[Look]]:
    consulted = actor.consulted or {}
    return {
        column: [Look(access, calls.reached_by(access)) for access in list(consulted[column].values())]
        for column in mutation.values
        if consulted.get(column)
    }
