"""Compares each access with earlier ones by actors that nothing orders: `--predict` and `--strict`."""

from collections.abc import Callable
from operator import attrgetter
from typing import Final, final

from awaitsan.finding import Kind
from awaitsan.ordering.clocks import ActorClock, Clock, Hold, clock_of, share_a_mutex
from awaitsan.ordering.prediction import Exposure, Predictor
from awaitsan.rules.case import UNKNOWN, Extent, Op, Role, differ
from awaitsan.watching.observer import ALL_READS, CHECKS, Observer
from awaitsan.watching.race import Race
from awaitsan.watching.records import Access, Actor, Location, Stamp
from awaitsan.watching.sites import Source
from awaitsan.watching.stamps import Watch

_MOST_ACCESSES: Final = 4  # for each location, of each sort
_ITEM, _REMOVE, _STORE = Extent.ITEM, Op.REMOVE, Role.STORE
_TICK = attrgetter("tick")


@final
class Trace:
    """The latest accesses to one location. Most locations never need one of its lists."""

    writes: list[Access] | None
    reads: list[Access] | None
    exposures: list[Exposure] | None
    token: object

    def __init__(self) -> None:
        self.writes = self.reads = self.exposures = None
        self.token = UNKNOWN

    def is_of_another(self, location: Location, held: object) -> bool:
        """An object with no weak reference may be a new one at an old address. A value that nobody wrote shows that."""
        token = self.token  # `differ` is not compiled, so the usual answers come first
        return location.ref is None and token is not held and token is not UNKNOWN and differ(token, held)


class History(Observer):
    is_strict: bool
    watch: Watch
    predictor: Predictor
    report: Callable[[Race], None]

    def __init__(self, watch: Watch, predictor: Predictor, predicts: bool, is_strict: bool) -> None:
        Observer.__init__(self, ALL_READS if is_strict else CHECKS, predicts)
        self.watch, self.predictor, self.report, self.is_strict = watch, predictor, predictor.report, is_strict

    def opened(self, stamp: Stamp) -> None:
        stamp.order = clock_of(stamp.actor).holds

    def read(self, access: Access, location: Location) -> None:
        trace, clock = _checked(location, access, access.before), _clock_at(access)
        if self.is_strict or trace.exposures is not None:
            self._compare_read(access, trace, self._moment(access, clock))
        if access.site.may_precede_store:
            self._hear_from_writer(access, trace)

    def _compare_read(self, access: Access, trace: Trace, moment: Clock) -> None:
        exposure: Exposure
        if self.is_strict:
            self._find_data_race(access, moment, trace.writes)
            trace.reads = self._add(trace.reads, access)
        for exposure in trace.exposures or ():
            if exposure.statement is access.site.plan.statement and _is_free(moment, exposure):
                self.watch.describe(access)
                self.predictor.consider_check(exposure, access, self.watch.calls.reached_by(access))

    def wrote(self, access: Access, own: Location, touched: list[Location]) -> None:
        location: Location
        exposure: Exposure
        own_trace, moment = _checked(own, access, access.token), self._moment(access, _clock_at(access))
        if self.is_strict and not self._find_data_race(access, moment, own_trace.writes):
            for location in touched:
                if self._find_data_race(access, moment, _trace_of(location).reads):
                    break
        if access.op is _REMOVE:
            self._hear_from_writer(access, own_trace)
        for location in touched:
            trace = _trace_of(location)
            if location is not own:
                trace.token = UNKNOWN
            for exposure in trace.exposures or ():
                if _is_free(moment, exposure):
                    self.watch.describe(access)
                    self.predictor.consider_write(exposure, access)
            trace.writes = self._add(trace.writes, access)

    def exposed(self, stamps: list[Stamp], then: Access) -> None:
        """These windows were acted on with no write in between. Could there have been one?"""
        stamp: Stamp
        earlier: Access
        moment = self._moment(then, _clock_at(then))
        for stamp in stamps if len(stamps) < 2 else sorted(stamps, key=_TICK, reverse=True):
            held: tuple[Hold, ...] = stamp.order or ()  # type: ignore[assignment]
            holds = held and tuple([hold for hold in held if hold in clock_of(stamp.actor).holds])
            if stamp.pause.where is None:
                stamp.pause = self.predictor.pause_of(stamp)
            exposure, trace = Exposure(stamp, then, moment, holds), _trace_of(stamp.location)
            if (
                not stamp.is_stale
                and stamp.location.extent is _ITEM
                and trace.is_of_another(stamp.location, stamp.token)
            ):
                trace = stamp.location.trace = Trace()
            for earlier in reversed(trace.writes or ()):
                theirs: Clock = earlier.order  # type: ignore[assignment]
                if earlier.tick < stamp.tick and not moment.follows(theirs) and not share_a_mutex(theirs.holds, holds):
                    if self.predictor.consider_write(exposure, earlier):
                        break
            trace.exposures = [exposure] if trace.exposures is None else _with_exposure(trace.exposures, exposure)
            if not holds and stamp.role is not _STORE:
                self.predictor.consider_lead(exposure)

    def _moment(self, access: Access, clock: ActorClock) -> Clock:
        actor: Actor = access.actor
        moment = clock.moment()
        if actor.parent is not None and clock_of(actor.parent).holds and self.watch.family.waiter_of(actor) is not None:
            moment.holds += clock_of(actor.parent).holds
        access.order = moment
        return moment

    def _find_data_race(self, access: Access, moment: Clock, rivals: list[Access] | None) -> bool:
        earlier: Access
        if rivals is None:
            return False
        for earlier in reversed(rivals):
            theirs: Clock = earlier.order  # type: ignore[assignment]
            if not moment.follows(theirs) and not share_a_mutex(theirs.holds, moment.holds):
                self.watch.describe(access)
                self.report(Race(Kind.DATA_RACE, None, earlier, access))
                return True
        return False

    def _hear_from_writer(self, access: Access, trace: Trace) -> None:
        """A task that tests a flag, or takes an item, has heard from whoever put it there.

        That is how busy flags and plain work lists order tasks.
        """
        source: Source
        if trace.writes:
            writer: Access = trace.writes[-1]
            theirs: Clock = writer.order  # type: ignore[assignment]
            clock = clock_of(access.actor)
            if not clock.follows(theirs):
                is_tested = access.op is _REMOVE or access.site.source.is_branched
                if not is_tested:
                    self.watch.calls.note_stack(access)
                    for source in self.watch.calls.reached_by(access):
                        is_tested = is_tested or source.is_branched
                if is_tested:
                    clock.absorb(theirs)

    def _add(self, accesses: list[Access] | None, access: Access) -> list[Access]:
        """An actor's newer access at a site stands for its older one."""
        earlier: Access
        oldest: int = -1
        self.watch.describe(access)
        if accesses is None:
            return [access]
        for index in range(len(accesses) - 1, -1, -1):
            earlier = accesses[index]
            if earlier.actor is access.actor:
                oldest = index
                if earlier.site is access.site:
                    del accesses[index]
                    break
        else:
            if len(accesses) >= _MOST_ACCESSES:
                del accesses[max(oldest, 0)]
        accesses.append(access)
        return accesses


def _clock_at(access: Access) -> ActorClock:
    clock: ActorClock = clock_of(access.actor)
    clock.resume()
    clock.tick = access.tick
    return clock


def _with_exposure(exposures: list[Exposure], new: Exposure) -> list[Exposure]:
    """Of those between the same two sites, only the latest by another actor stays."""
    old: Exposure
    rival: Exposure | None = None
    kept = []
    for old in exposures:
        if old.first.site is not new.first.site or old.then.site is not new.then.site:
            kept.append(old)
        elif old.then.actor is not new.then.actor:
            rival = old
    del kept[: -2 * _MOST_ACCESSES]
    if rival is not None:
        kept.append(rival)
    kept.append(new)
    return kept


def _is_free(moment: Clock, exposure: Exposure) -> bool:
    """Whether an access at this moment could have fallen inside that window."""
    return not moment.follows(exposure.moment) and not share_a_mutex(exposure.holds, moment.holds)


def _trace_of(location: Location) -> Trace:
    trace: Trace | None = location.trace  # type: ignore[assignment]
    if trace is None:
        trace = location.trace = Trace()
    return trace


def _checked(location: Location, access: Access, token: object) -> Trace:
    trace = _trace_of(location)
    if location.is_per_thread or trace.is_of_another(location, access.before):
        trace = location.trace = Trace()
    trace.token = token if location.extent is _ITEM else UNKNOWN
    return trace
