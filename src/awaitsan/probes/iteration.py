"""The probe on loops that suspend while they walk a live container.

What it gives the loop is built from C parts, so that no frame of ours is on the stack when the real iterator raises.
"""

import itertools
from types import GeneratorType
from typing import Any, final

from awaitsan.faults import fault
from awaitsan.plan import FOR_STATEMENT
from awaitsan.probes.containers import ContainerProbe
from awaitsan.rules.case import UNKNOWN, Op, Role, Token
from awaitsan.watching.deferred import catch_up
from awaitsan.watching.iterators import (
    containers_now_behind,
    delegates,
    first_container_behind,
    is_unwatched_collection,
    second_argument,
)
from awaitsan.watching.native import address_of
from awaitsan.watching.records import Actor, Box, Stamp
from awaitsan.watching.values import base_of, size_of

_unmarked_second_argument: Any = {}.get
# Each instance has its own `__iter__`, which can be written in C. A `class` statement would be compiled to a struct.
_Opener: Any = type("Opener", (), {"__slots__": ("__iter__",)})


def _through(follow: Any, iterable: Any) -> Any:
    """The loop itself calls `__iter__`, once, and then lets go of the object. `follow` gets the iterator."""
    objects = map(list.pop, [[iterable]])
    iterators = map(map, [_unmarked_second_argument], [itertools.repeat(None)], objects)
    opener = _Opener()
    opener.__iter__ = map(follow, iterators).__next__
    return opener


@final
class IterationProbe(ContainerProbe):
    def iterate(self, iterable: Any) -> Any:
        try:
            if not self.is_on() or type(iterable) is tuple or type(iterable) is range:
                return iterable
            if not self.plan.flags & FOR_STATEMENT:
                if type(iterable) is GeneratorType:
                    return iterable
            elif type(iterable) is not list:
                if delegates(type(iterable)):
                    return _through(self.follow_iterator, iterable)
                if is_unwatched_collection(type(iterable)) and self.roster.running().is_task:
                    return _through(self.follow_each_step, iterable)
        except Exception as error:
            fault(error)
        return self.follow_iterator(iterable)

    def follow_iterator(self, iterable: Any) -> Any:
        try:
            container, has_more = first_container_behind(iterable)
            if container is None:
                return self.follow_each_step(iterable) if has_more else iterable
            base, actor = base_of(container), self.roster.running()
            read = self.read_whole(container, base)
            if not actor.is_task or not size_of(container, base):
                return iterable
            iterator = iter(iterable)  # which runs none of the program's code
            walk = _Walk(self, iterator, container, UNKNOWN, read)
            rest = self.follow_each_step(iterator, container) if has_more else iterator
            return map(second_argument, iter(walk, True), rest)
        except Exception as error:
            fault(error)
            return iterable

    def follow_each_step(self, iterator: Any, known: object = None) -> Any:
        """Which containers it is walking shows only after each advance."""
        try:
            if self.roster.running().is_task:
                trail = _Trail(self, iterator, address_of(known))
                return map(second_argument, iter(trail.before_advance, True), filter(trail.after_advance, iterator))
        except Exception as error:
            fault(error)
        return iterator


@final
class _Walk:
    """A loop's way through one container. It dies with the loop's iterator, however the loop ends."""

    probe: IterationProbe
    iterator: object  # and not the container, which that may let go of sooner
    box: Box
    stamp: Stamp
    read: Stamp | None

    def __init__(
        self, probe: IterationProbe, iterator: object, container: object, size: Token, read: Stamp | None
    ) -> None:
        holders, box = probe.watch.holders, probe.box_of(container, base_of(container))
        self.probe, self.iterator, self.box, self.read = probe, iterator, box, read
        self.stamp = holders.stamp_here(probe, probe.roster.running(), Role.ITERATION)
        holders.open(self.stamp, probe.locations.shape(box), size)

    def __call__(self) -> None:
        """Before each advance."""
        try:
            self.advance(bool(self.probe.watch.observers))
        except Exception as error:
            fault(error)

    def advance(self, is_observed: bool) -> None:
        watch, stamp = self.probe.watch, self.stamp
        if not watch.roster.is_on or not stamp.is_open:
            return
        if stamp.is_stale or is_observed or self.box.deferred is not None:
            for container in containers_now_behind(self.iterator):
                if address_of(container) == self.box.address:
                    self._judge(container, is_observed)
        if self.read is not None and self.read.is_stale:
            watch.renew(self.read, self.read.token)  # each item is read when its turn comes

    def _judge(self, container: object, is_observed: bool) -> None:
        watch, stamp, base = self.probe.watch, self.stamp, base_of(container)
        catch_up(watch, self.box, container, base)
        if (stamp.is_stale or is_observed) and stamp.actor is watch.roster.running():
            access = watch.access(self.probe, stamp.actor, Op.ADVANCE, UNKNOWN, UNKNOWN)
            access.size = size_of(container, base)
            watch.advance(access, stamp)

    def __del__(self) -> None:
        try:
            self.probe.watch.holders.note_progress(self.stamp)
            self.stamp.close()
        except Exception as error:
            fault(error)


@final
class _Trail:
    """The walks of a loop that may go from one container to another.

    None is a ground for a prediction: unwatched code may have made the container, at the address of another.
    """

    probe: IterationProbe
    walks: list[_Walk]
    iterator: object
    known: int  # the address of a container that has a walk of its own

    def __init__(self, probe: IterationProbe, iterator: object, known: int) -> None:
        self.probe, self.walks, self.iterator, self.known = probe, [], iterator, known

    def before_advance(self) -> None:
        walk: _Walk
        try:
            for walk in self.walks:
                walk.advance(False)
        except Exception as error:
            fault(error)

    def after_advance(self, item: object) -> bool:
        try:
            self._find_walks()
        except Exception as error:
            fault(error)
        return True

    def _find_walks(self) -> None:
        earlier, self.walks = self.walks, []
        actor: Actor | None = self.probe.roster.running() if self.probe.roster.is_on else None
        if actor is not None and actor.is_task:
            for container in containers_now_behind(self.iterator):
                if address_of(container) != self.known:
                    self.walks.append(self._walk_of(container, actor, earlier))

    def _walk_of(self, container: object, actor: Actor, earlier: list[_Walk]) -> _Walk:
        walk: _Walk
        probe, base = self.probe, base_of(container)
        for walk in earlier:
            if walk.box.address == address_of(container) and walk.stamp.is_open and walk.stamp.actor is actor:
                walk.stamp.seen = size_of(container, base)
                return walk
        probe.locations.tidy()
        catch_up(probe.watch, probe.box_of(container, base), container, base)
        return _Walk(probe, self.iterator, container, size_of(container, base), None)
