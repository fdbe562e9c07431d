"""What all probes share.

A probe takes the operands of an access in the order of evaluation, and returns the first. The access itself stays in
the program's frame, so that its errors and warnings are the program's own. Each probe repeats the same `try`, because
a shared wrapper would double its cost.
"""

import weakref
from typing import Any

from awaitsan.watching.actors import Roster
from awaitsan.watching.locations import Locations
from awaitsan.watching.sites import Function, Site
from awaitsan.watching.stamps import Watch


class Probe(Site):
    watch: Watch
    roster: Roster
    locations: Locations
    met: "weakref.ref[object] | None"  # the class that it last had to look into

    __iter__ = None  # a subscript is a probe, so code that walks constants would otherwise never reach the end

    def __init__(self, function: Function, number: int, watch: Watch) -> None:
        self.function, self.number, self.is_prepared, self.keeps = function, number, False, 0
        self.watch, self.roster, self.locations = watch, watch.roster, watch.locations
        self.met = None

    def is_on(self) -> bool:
        if not self.is_prepared:
            self.prepare()
        return self.roster.is_on

    def keep(self, operand: Any) -> None:
        """The expression needs it again, and must not evaluate it again."""
        self.roster.lane().operands.append(operand)

    def take_back(self) -> Any:
        """Each class that keeps operands calls this from an `operand` of its own: an inherited one is slow to call."""
        return self.roster.lane().operands.pop()
