"""Compares each access with earlier ones by actors that nothing orders: `--predict` and `--strict`."""

import copy
import itertools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from awaitsan.backends.actors import Actor, current
from awaitsan.detect import judge
from awaitsan.detect.calls import marks_of
from awaitsan.detect.events import ANY, READS, STRUCTURAL, Event, Op, Race, Relation
from awaitsan.detect.live import live, next_tick
from awaitsan.detect.ordering.clocks import ActorClock, clock_of
from awaitsan.detect.ordering.traces import MOST_OBJECTS, Exposure, Record, Trace, add_access
from awaitsan.detect.ordering.tracker import tracker
from awaitsan.detect.patience import PATIENCE, WARM_UP, patience
from awaitsan.detect.rules import RULES
from awaitsan.detect.sites import Site
from awaitsan.detect.table import READ, SHAPE, WHOLE, Box, Cell, Window
from awaitsan.detect.values import SEQUENCES, UNKNOWN, differ

_STACK_DEPTH = 8
_WARM_UP = 5 * WARM_UP  # accesses come faster than windows
_MOST_RUNS = 32
_MOST_EXPOSURES = 16
_WAKES_BETWEEN_SWEEPS = 256
_MOST_LEADS_WAITING = 4
_NO_MUTEXES: frozenset[Any] = frozenset()


class History:
    def __init__(self, predicts: bool, is_strict: bool, on_lead: Callable[[Race], None]) -> None:
        self.predicts = predicts
        self.is_strict = is_strict
        self.objects: dict[int, Record] = {}
        self.awaiting = tracker.awaiting
        self._on_lead = on_lead
        self._wakes = 0

    def clear(self) -> None:
        self.objects.clear()

    def forget(self, value: object) -> None:
        self.objects.pop(id(value), None)

    def passes_over(self, read: Site, owner: object) -> bool:
        """Deal with a read that needs no event. For prediction, a read matters only if it is a check."""
        if read.ordered_by is not None and self._is_worn_out(read):
            _follow_everything(current())
        elif self.is_strict or read.bit & (read.function.branched | read.function.returned):
            return False
        else:
            self.touch(owner, current())
            self.ran(read, False)
        return True

    def expose(self, windows: dict[Window, None]) -> None:
        """Their task has really been suspended, and is about to go on."""
        is_busy = _is_busy()
        self._wakes += 1
        if is_busy and not self._wakes % _WAKES_BETWEEN_SWEEPS:
            # While any window is stale, all reads are probed. These are exposed again when their own task wakes.
            for window in list(live.alerted):
                if isinstance(window, Window) and not window.was_entered:
                    window.hide()
        for window in [window for window in list(windows) if not window.is_stale]:
            site, *_ = window.interests() or (window.site,)
            site.exposures += 1
            if site.exposures == _MOST_EXPOSURES:
                patience.wake_later(site)
            if site.exposures <= _MOST_EXPOSURES or not is_busy:
                judge.expose(window)
            else:
                windows.pop(window, None)

    def _is_worn_out(self, site: Site) -> bool:
        return site.traced_runs > _MOST_RUNS and _is_busy()

    def ran(self, site: Site, mattered: bool) -> None:
        """A hot site stops being traced: soon if its accesses meet no other actor's, and later if they do."""
        patience.accesses += 1
        site.traced_runs += 1 if mattered else _MOST_RUNS // PATIENCE
        if site.is_traced and site.ordered_by is None and self._is_worn_out(site):
            patience.stop_tracing(site)

    def touch(self, owner: object, actor: Actor) -> Record:
        objects = self.objects
        record = objects.get(id(owner))
        if record is None or record.kind != id(type(owner)):
            if len(objects) >= MOST_OBJECTS:
                for address in list(itertools.islice(objects, MOST_OBJECTS // 4)):
                    objects.pop(address, None)
            record = objects[id(owner)] = Record(owner, objects, actor.number)
        elif not record.is_shared and record.first_actor != actor.number:
            record.is_shared = True
            while record.leads:
                self._on_lead(record.leads.pop())
        return record

    def attribute(self, event: Event, owner: object, frame: FrameType) -> None:
        record = self.touch(owner, event.actor)
        trace = _checked(record, event.site.name, event)  # type: ignore[attr-defined]
        self._access(event, frame, trace, [trace])

    def container(self, event: Event, container: object, frame: FrameType) -> None:
        if event.op in READS and self.passes_over(event.site, container):
            return
        if event.site.ordered_by is not None and self._is_worn_out(event.site):
            _follow_everything(event.actor)
            return
        record = self.touch(container, event.actor)
        if event.op in READS:
            is_whole = event.key is SHAPE or event.key is WHOLE
            trace = record.trace(event.key) if is_whole else _checked(record, event.key, event)
            self._access(event, frame, trace, [trace])
            return
        whole = record.trace(WHOLE)
        # Two tasks may each own a key. They cannot each own the end of a list.
        is_keyed = event.key is not ANY and not (event.op in STRUCTURAL and issubclass(type(container), SEQUENCES))
        own = _checked(record, event.key, event) if is_keyed else whole
        if event.op is Op.CLEAR:
            traces = list(record.traces.values())
        else:
            keys = [event.key] * (event.key is not ANY) + [SHAPE] * (event.op in STRUCTURAL)
            traces = [whole, *map(record.trace, keys)]
        if not is_keyed and event.op is not Op.APPEND:
            for trace in record.traces.values():
                trace.token = UNKNOWN
        self._access(event, frame, own, traces)

    def augmented(self, event: Event, cell: Cell, frame: FrameType) -> None:
        if (found := self._trace_of(cell)) is not None:
            found[1].token = UNKNOWN
            self._access(event, frame, found[1], [found[1]])

    def _trace_of(self, cell: Cell) -> tuple[Record, Trace] | None:
        record = self.objects.get(cell.address)
        if record is None:
            return None
        return (record, record.trace(cell.key if isinstance(cell.home, Box) else cell.home))

    def _access(self, event: Event, frame: FrameType, own: Trace, traces: list[Trace]) -> None:
        clock, is_read = self._stamp(event), event.op in READS
        if self.is_strict:
            met = [*own.writes[-1:], *(() if is_read else own.reads[-1:])]
            self.ran(event.site, any(earlier.actor is not event.actor for earlier in met))
        else:
            self.ran(event.site, any(trace.exposures for trace in traces))
        if self.is_strict or not is_read:
            event.record(frame, _STACK_DEPTH)
        if self.is_strict:
            rivals = own.writes if is_read else [*own.writes, *(read for trace in traces for read in trace.reads)]
            for earlier in reversed(rivals):
                if not clock.follows(earlier.stamp) and not earlier.mutexes & event.mutexes:
                    live.report(Race("data-race", None, earlier, event))
                    break
        for trace in traces:
            for exposure in trace.exposures:
                if not clock.follows(exposure.race.then.stamp) and not exposure.mutexes & event.mutexes:
                    self._predict_later(exposure, event, frame)
        # A task that looks at a flag, or takes an item, has heard from whoever put it there. That is how
        # busy flags and plain work lists order tasks.
        is_check = is_read and event.site.bit & (event.site.function.branched | event.site.function.returned)
        if (is_check or event.op is Op.REMOVE) and own.writes and own.writes[-1].actor is not event.actor:
            writer = own.writes[-1]
            is_tested = event.op is Op.REMOVE or event.site.bit & event.site.function.branched
            if not clock.follows(writer.stamp) and (is_tested or _is_tested(event.site, frame)):
                clock.absorb(writer.stamp)
                if event.site.ordered_by is None:
                    patience.wake_later(event.site)
                event.site.ordered_by = writer.site
        if event.site.ordered_by is not None and not event.site.ordered_by.is_traced:
            _follow_everything(event.actor)
        if not is_read:
            for trace in traces:
                add_access(trace.writes, event)
        elif self.is_strict:
            add_access(own.reads, event)

    def _stamp(self, event: Event) -> ActorClock:
        clock = clock_of(event.actor)
        if not clock.tick and event.actor.task is not None:
            tracker.note_task_access()
        if clock.may_join:
            clock.resume()
        clock.tick = event.tick
        event.stamp = clock.stamp()
        holds, parent = clock.holds, event.actor.parent
        if parent is not None and clock_of(parent).holds and event.actor.is_awaited_by(parent):
            holds += clock_of(parent).holds
        if holds:
            event.mutexes = frozenset([mutex for mutex, _ in holds])
        return clock

    def consider(self, races: list[tuple[Race, Relation]]) -> None:
        """These windows were acted on with no write in between. Could there have been one?"""
        if not self.predicts:
            return
        exposures = []
        for race, relation in races:
            assert race.first is not None
            self._stamp(race.then)
            still_held = clock_of(race.first.actor).holds
            mutexes = frozenset([hold[0] for hold in race.first.holds if hold in still_held]) or _NO_MUTEXES
            if relation.reread_at:
                relation = relation._replace(reread_at=sys.maxsize)  # it would have followed any write in between
            if race.first.predicted is None:
                race.first.predicted = {}
            # A copy, because the window goes on to change.
            exposures.append(Exposure(race._replace(first=copy.copy(race.first)), relation, mutexes))
        # An earlier check that a later one repeats has been replaced by it.
        for exposure in exposures[:1] + [item for item in exposures[1:] if item.relation != exposures[0].relation]:
            assert exposure.race.first is not None
            if (found := self._trace_of(exposure.race.first.cell)) is not None:
                self._consider(exposure, *found)

    def _consider(self, exposure: Exposure, record: Record, trace: Trace) -> None:
        race = exposure.race
        assert race.first is not None
        clock = clock_of(race.then.actor)
        for earlier in reversed(trace.writes):
            if not clock.follows(earlier.stamp) and not earlier.mutexes & exposure.mutexes:
                if earlier.tick < race.first.tick and _predict(exposure, earlier):
                    break
        trace.expose(exposure)
        if not exposure.mutexes and race.first.role == READ and (kind := _kind(exposure, race.then)):
            if record.is_shared:
                self._on_lead(race._replace(kind=kind))
            elif len(record.leads) < _MOST_LEADS_WAITING:
                record.leads.append(race._replace(kind=kind))

    def _predict_later(self, exposure: Exposure, event: Event, frame: FrameType) -> None:
        first, then = exposure.race.first, exposure.race.then
        assert first is not None
        follows_from_it = (exposure.relation.governed or exposure.relation.derived) and not first.was_rechecked
        if event.op not in READS:
            _predict(exposure, event)
        elif follows_from_it and then.op not in READS and _is_same_check(event, first, frame):
            # The same check, by a task that came too late to pass it. Earlier, it would have made the same write.
            twin = copy.copy(then)
            twin.actor, twin.context = event.actor, live.context() if live.context is not None else None
            event.actor.current_name()
            _predict(exposure, twin)


def _is_busy() -> bool:
    return patience.accesses >= _WARM_UP or not patience.warming_up


def _follow_everything(actor: Actor) -> None:
    """The task may have heard from another through a write that was not traced. That hides races, and invents none."""
    clock_of(actor).follow_up_to(next_tick())


def _is_same_check(read: Event, first: Window, frame: FrameType) -> bool:
    """A getter has many callers, and only one of them goes on to the write."""
    if read.site.function is not first.site.function or read.site.statement != first.site.statement:
        return False
    return any(function is first.function for _, function, _ in marks_of(read.site, frame))


def _is_tested(site: Site, frame: FrameType) -> bool:
    return any(bit & function.branched for _, function, bit in marks_of(site, frame))


def _checked(record: Record, key: object, event: Event) -> Trace:
    """An object with no weak reference may be a new one at an old address. A value that nobody wrote shows that."""
    trace = record.trace(key)
    if record.ref is None and differ(trace.token, event.before):
        trace = record.traces[key] = Trace()
    trace.token = event.before if event.op in READS else event.token
    return trace


def _kind(exposure: Exposure, other: Event) -> str | None:
    first, then = exposure.race.first, exposure.race.then
    assert first is not None
    is_same_item = other.key is ANY or then.key is ANY or other.key == then.key
    now = other.token if is_same_item or then.op is Op.REPLACE else then.before
    return next((kind for kind, rule in RULES.items() if rule(first, exposure.relation, then, other, now)), None)


def _predict(exposure: Exposure, other: Event) -> bool:
    kind = _kind(exposure, other)
    if kind is not None:
        first, then = exposure.race.first, exposure.race.then
        assert first is not None
        # An observed finding closes its window. So too here: later acts in the same window are the same bug.
        if first.predicted.setdefault(first.tick, then.site) is then.site:
            live.report(exposure.race._replace(kind=kind, other=other, is_predicted=True))
    return kind is not None
