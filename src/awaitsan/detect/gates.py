"""The probes that stand before statements of a coroutine, and decide how closely those are watched."""

import itertools
from collections.abc import Callable
from functools import reduce
from operator import or_
from sys import _getframe

from awaitsan.analysis.rows import SiteRow
from awaitsan.backends.actors import is_crowded
from awaitsan.detect.live import live
from awaitsan.detect.patience import PATIENCE, WARM_UP, patience
from awaitsan.detect.sites import Function, Site
from awaitsan.faults import fault

PROVEN_AFTER = 128  # runs among other tasks, with no write by any of them
_EVERY_RUN = itertools.repeat(True).__next__
# About one in five, unevenly, so that no fixed number of workers falls into step with it.
_SOME_RUNS = [index * index % 101 < 20 for index in range(1, 102)]


class Gate(Site):
    """Stands before a statement of a coroutine, for the windows that its callees open. Its bit is all its sources."""

    __slots__ = ("frames",)

    def __init__(self, function: Function, row: SiteRow) -> None:
        super().__init__(function, row)
        self.frames: dict[int, None] = {}  # the running calls that hold windows from this statement
        function.gates.append(self)

    def begin(self) -> None:
        if live.on:
            live.listening = live.careful = self
            live.attentive = True
            if not self.is_pinned:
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
                live.stop_listening()
        except Exception as error:
            fault(error)


class Stretch(Site):
    """Stands before the statements up to an await. While it sleeps, a copy of them runs that only guards writes."""

    __slots__ = ("turn", "crowded_runs", "_review_at", "_sites")

    def __init__(self, function: Function, row: SiteRow) -> None:
        super().__init__(function, row)
        self._sites: list[Site] | None = None
        function.stretches.append(self)

    def wake(self) -> None:
        super().wake()
        self.turn: Callable[[], bool] = _EVERY_RUN
        self.crowded_runs = 0
        self._review_at = PATIENCE + 2

    @property
    def runs_every_time(self) -> bool:
        return self.turn is _EVERY_RUN

    def begin(self) -> None:
        live.attentive = live.on
        self.runs += 1
        if self.function.frames:
            self.crowded_runs += 1
        if self.runs >= self._review_at:
            self._review_at += self.runs // 8  # the longer it has stayed awake, the less often it asks
            if not patience.warming_up or self.runs >= WARM_UP:
                self._review()

    def _review(self) -> None:
        if self._sites is None:
            self._sites = [site for site in self.function.sites_in(self.line, self.data) if type(site) is not Stretch]
        watched = [site for site in self._sites if site.is_pinned or (site.awake and site.runs)]
        if not watched:
            self._fall_asleep()
        elif not self._is_proven(watched):
            self.turn = _EVERY_RUN
        elif self.runs_every_time:
            self.turn = itertools.cycle(_SOME_RUNS).__next__
            patience.wake_later(self)

    def _is_proven(self, watched: list[Site]) -> bool:
        """Runs that only check, as for a token that is still good, prove nothing about the act that may follow."""
        if any(site.harmless or site.has_raced for site in watched):
            return False
        acts = max(site.acts for site in watched) if is_crowded() else 0
        return max(self.crowded_runs, acts) >= PROVEN_AFTER

    def _fall_asleep(self) -> None:
        patience.put_to_sleep(self)
        self.turn = patience.doze
        own = reduce(or_, (site.bit for site in self._sites or () if type(site) is Gate), 0)
        for slots in list(self.function.frames.values()):
            for window in [w for bit, windows in list(slots.items()) if bit & own for w in windows]:
                window.close()  # nothing would replace it on the next round
