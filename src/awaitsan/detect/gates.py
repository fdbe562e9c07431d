"""The probes that stand before statements of a coroutine, and decide how closely those are watched."""

import itertools
from functools import reduce
from operator import or_
from sys import _getframe

from awaitsan.detect.live import live
from awaitsan.detect.patience import LONG_PATIENCE, PATIENCE, WARM_UP, patience
from awaitsan.detect.sites import Function, Row, Site
from awaitsan.faults import fault

PROVEN_AFTER = 250  # runs beside other calls of the same function, with no write by another task
_EVERY_RUN = itertools.repeat(True).__next__
# About one in five, unevenly, so that no fixed number of workers falls into step with it.
_SOME_RUNS = [index * index % 101 < 20 for index in range(1, 102)]


class Gate(Site):
    """Stands before a statement of a coroutine, for the windows that its callees open. Its bit is all its sources."""

    __slots__ = ("frames",)

    def __init__(self, function: Function, row: Row) -> None:
        super().__init__(function, row)
        self.has_act = any(self.bit & calls for calls in function.paired_below.values())
        self.frames: dict[int, None] = {}  # the running calls that hold windows from this statement
        function.gates.append(self)

    def begin(self) -> None:
        live.listening = live.on
        if not self.is_pinned and live.on:
            patience.ran(self)

    def again(self) -> None:
        """The statement is in a loop, so what it read last time is replaced."""
        try:
            address = id(_getframe(1))
            if address in self.frames:
                del self.frames[address]
                slots = self.function.frames.get(address, {})
                for bit in [bit for bit in slots if bit & self.bit]:
                    for window in slots.pop(bit):
                        window.release()
            if self.awake:
                self.begin()
            else:
                live.listening = False
        except Exception as error:
            fault(error)


class Stretch(Site):
    """Stands before the statements up to an await. While it sleeps, a copy of them runs that only guards writes."""

    __slots__ = ("turn", "crowded_runs")

    def __init__(self, function: Function, row: Row) -> None:
        super().__init__(function, row)
        self.turn = _EVERY_RUN
        self.crowded_runs = 0
        function.stretches.append(self)

    def wake(self) -> None:
        super().wake()
        self.turn = _EVERY_RUN
        self.crowded_runs = 0

    def begin(self) -> None:
        self.runs += 1
        if self.function.frames:
            self.crowded_runs += 1
        # The longer it has stayed awake, the less often it asks.
        if self.runs > PATIENCE and (not self.runs & self.runs - 1 or self.runs == LONG_PATIENCE + 4):
            self._review()

    def _review(self) -> None:
        if patience.windows < WARM_UP and self.runs < WARM_UP:
            return
        # Earlier sites count too: their windows may still be open here.
        sites = [site for site in self.function.sites if site.line <= self.data and type(site) is not Stretch]
        if not any(site.is_pinned or (site.awake and site.runs) for site in sites):
            patience.put_to_sleep(self)
            own = reduce(or_, (gate.bit for gate in self.function.gates if self.line <= gate.line <= self.data), 0)
            for slots in list(self.function.frames.values()):
                for window in [w for bit, windows in list(slots.items()) if bit & own for w in windows]:
                    window.close()  # nothing would replace it on the next round
        elif self.crowded_runs >= PROVEN_AFTER and not any(site.harmless or site.has_raced for site in sites):
            if self.turn is _EVERY_RUN:
                self.turn = itertools.cycle(_SOME_RUNS).__next__
                patience.wake_later(self)
        else:
            self.turn = _EVERY_RUN
