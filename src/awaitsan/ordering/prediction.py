"""Asks the rules about a write that only might have come inside a window."""

from collections.abc import Callable
from typing import Final, final

from awaitsan.finding import Kind
from awaitsan.ordering.clocks import Clock, Hold, clock_of
from awaitsan.rules import verdict
from awaitsan.rules.case import READS, Op, Role
from awaitsan.watching.encounter import Encounter
from awaitsan.watching.influence import influences_on, rests_on_other_stamps
from awaitsan.watching.race import Race
from awaitsan.watching.records import Access, Link, Pause, Stamp, link_at, pause_at
from awaitsan.watching.sites import Site, Source

_MOST_WINDOWS: Final = 4096
_READ, _REPLACE = Role.READ, Op.REPLACE


@final
class Exposure:
    """A window that really suspended, and was then acted on."""

    first: Stamp
    statement: object  # of the first access
    then: Access
    moment: Clock
    holds: tuple[Hold, ...]  # from the first access to the last
    _waiter: Link | None
    _encounter: Encounter | None

    def __init__(self, first: Stamp, then: Access, moment: Clock, holds: tuple[Hold, ...]) -> None:
        self.first, self.then, self.moment = first.snapshot(), then, moment
        self.holds, self.statement = holds, first.site.plan.statement
        self._waiter, self._encounter = then.actor.waiter, None
        if rests_on_other_stamps(first):  # they go with their call
            self.encounter()

    def encounter(self) -> Encounter:
        if self._encounter is None:
            self._encounter = Encounter(self.first, self.then, influences_on(self.then, self._waiter))
        return self._encounter

    def kind_with(self, other: Access) -> Kind | None:
        then = self.then
        is_same_item = other.key is None or then.key is None or other.key == then.key
        now = other.token if is_same_item or then.op is _REPLACE else then.before
        return verdict(self.encounter().case(other, now, is_supposed=True))


@final
class Predictor:
    report: Callable[[Race], None]
    _on_lead: Callable[[Race], None]
    _acts: dict[tuple[int, int], Site]  # the first that was predicted to go wrong, in each window
    _led: set[tuple[Site, Source, Site]]

    def __init__(self, report: Callable[[Race], None], on_lead: Callable[[Race], None]) -> None:
        self.report, self._on_lead = report, on_lead
        self._acts, self._led = {}, set()

    def pause_of(self, stamp: Stamp) -> Pause:
        site = clock_of(stamp.actor).paused_at
        return pause_at(None if site is None else link_at(site.function, site.plan.line))

    def consider_write(self, exposure: Exposure, other: Access) -> bool:
        # Where a child acts for its parent, the parent is no rival.
        kind = None if other.actor is exposure.first.actor else exposure.kind_with(other)
        if kind is None:
            return False
        if len(self._acts) > _MOST_WINDOWS:
            self._acts.clear()
        # An observed finding closes its window. So too here: later acts in the same window are the same bug.
        window = exposure.first.actor.number, exposure.first.tick
        if self._acts.setdefault(window, exposure.then.site) is exposure.then.site:
            self.report(Race(kind, exposure.first, other, exposure.then, is_predicted=True))
        return True

    def consider_check(self, exposure: Exposure, read: Access, reached: dict[Source, int]) -> None:
        """The same check, by a task that came too late to pass it. Earlier, it would have made the same write."""
        first, then = exposure.first, exposure.then
        if then.op in READS or first.rechecked_at or read.site.function is not first.site.function:
            return
        # A getter has many callers, and only one of them goes on to the write.
        is_same_check = True in [source.function is first.source.function for source in reached]
        if is_same_check and (exposure.encounter().flow.governed or exposure.encounter().flow.derived):
            twin = Access(then.site, read.actor, then.op, then.before, then.token, read.tick)
            twin.key, twin.size, twin.owner, twin.callers = then.key, then.size, then.owner, then.callers
            twin.is_cumulative, twin.moves_items, twin.context = then.is_cumulative, then.moves_items, read.context
            self.consider_write(exposure, twin)

    def consider_lead(self, exposure: Exposure) -> None:
        """Would the call go wrong if it were made twice at once?"""
        first, then = exposure.first, exposure.then
        sites = first.site, first.source, then.site
        if first.role is _READ and then.op not in READS and sites not in self._led:
            self._led.add(sites)
            kind = exposure.kind_with(then)
            if kind is not None:
                self._on_lead(Race(kind, first, None, then))
