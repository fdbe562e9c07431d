"""The probe on loops that suspend while they walk a live container."""

import gc
import itertools
import operator
from collections import OrderedDict, deque
from inspect import CO_GENERATOR
from typing import Any, Final, final

from awaitsan.faults import fault
from awaitsan.plan import FOR_STATEMENT
from awaitsan.probes.containers import ContainerProbe
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, Role
from awaitsan.watching.deferred import catch_up
from awaitsan.watching.layouts import is_watched, iterates_plainly
from awaitsan.watching.native import class_value
from awaitsan.watching.records import Location, Stamp
from awaitsan.watching.values import base_of, size_of

_MOST_ADAPTERS: Final = 16
_second_argument: Any = {}.get


def _types_that_lead_to_a_container() -> frozenset[int]:
    mappings: list[dict[Any, Any]] = [{}, OrderedDict()]
    views: list[Any] = [view() for kind in mappings for view in (kind.keys, kind.values, kind.items)]
    ordered: list[Any] = [*views, {}, [], deque()]
    samples: list[Any] = [*views, *map(iter, [*ordered, set()]), *map(reversed, ordered)]
    adapters = [enumerate, zip, filter, map, itertools.islice]
    return frozenset(map(id, [*map(type, samples), *adapters]))


_LEADS_TO_CONTAINER = _types_that_lead_to_a_container()


def _container_behind(iterable: object) -> object:
    if type(iterable) is list:
        return iterable
    if base_of(iterable) is not None:
        return iterable if iterates_plainly(iterable) else None
    pending = [iterable]
    for item in pending:
        if id(type(item)) in _LEADS_TO_CONTAINER and len(pending) < _MOST_ADAPTERS:
            for part in gc.get_referents(item):
                if base_of(part) is not None:
                    return part
                pending.extend(part if type(part) is tuple and type(item) in (zip, map) else [part])
    return None


def _delegates(kind: type) -> bool:
    """Whether its `__iter__` is watched, and may be one like `return iter(self.items)`."""
    method: Any = class_value(kind, "__iter__", ABSENT)
    return is_watched(method) and not method.__code__.co_flags & CO_GENERATOR


@final
class IterationProbe(ContainerProbe):
    def iterate(self, iterable: Any) -> Any:
        try:
            if not self.is_on() or type(iterable) is tuple:
                return iterable
            if type(iterable) is not list and self.plan.flags & FOR_STATEMENT and _delegates(type(iterable)):
                # Built from C parts, so that the loop itself calls `__iter__`, once, and then lets go of the object.
                iterators = map(map, [operator.itemgetter(0)], map(zip, map(list.pop, [[iterable]])))
                return itertools.chain.from_iterable(map(self.follow_iterator, iterators))
        except Exception as error:
            fault(error)
        return self.follow_iterator(iterable)

    def follow_iterator(self, iterable: Any) -> Any:
        try:
            container = _container_behind(iterable)
            if container is None:
                return iterable
            base, actor, holders = base_of(container), self.roster.running(), self.watch.holders
            read = self.read_whole(container, base)
            if not actor.is_task or not size_of(container, base):
                return iterable
            box, stamp = self.box_of(container, base), holders.stamp_here(self, actor, Role.ITERATION)
            holders.open(stamp, self.locations.shape(box), UNKNOWN)
            # Built from C parts, so that no frame of ours is on the stack when the real iterator raises.
            return map(_second_argument, iter(_Walk(self, container, box, stamp, read), True), iterable)
        except Exception as error:
            fault(error)
            return iterable


@final
class _Walk:
    """Called before each advance. It dies with the loop's iterator, however the loop ends."""

    probe: IterationProbe
    container: object  # the real iterator holds it just as long
    box: Location
    stamp: Stamp
    read: Stamp | None

    def __init__(
        self, probe: IterationProbe, container: object, box: Location, stamp: Stamp, read: Stamp | None
    ) -> None:
        self.probe, self.container, self.box, self.stamp, self.read = probe, container, box, stamp, read

    def __call__(self) -> None:
        try:
            if self.probe.roster.is_on and self.stamp.is_open:
                self._advance()
        except Exception as error:
            fault(error)

    def _advance(self) -> None:
        watch, stamp = self.probe.watch, self.stamp
        if self.box.deferred is not None:
            catch_up(watch, self.box, self.container, base_of(self.container))
        if (stamp.is_stale or watch.observers) and stamp.actor is watch.roster.running():
            access = watch.access(self.probe, stamp.actor, Op.ADVANCE, UNKNOWN, UNKNOWN)
            access.size = size_of(self.container, base_of(self.container))
            watch.advance(access, stamp)
        if self.read is not None and self.read.is_stale:
            watch.renew(self.read, self.read.token)  # each item is read when its turn comes

    def __del__(self) -> None:
        try:
            self.probe.watch.holders.note_progress(self.stamp)
            self.stamp.close()
        except Exception as error:
            fault(error)
