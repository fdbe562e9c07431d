"""The probe on loops that suspend while they walk a live container."""

import gc
import itertools
from collections import OrderedDict, defaultdict, deque
from inspect import CO_GENERATOR
from sys import _getframe
from types import FunctionType
from typing import Any

from awaitsan.analysis.flags import FOR_STATEMENT
from awaitsan.backends.actors import current, is_crowded
from awaitsan.detect import judge
from awaitsan.detect.containers import ContainerSite, cell_in
from awaitsan.detect.events import Event, Op
from awaitsan.detect.live import live
from awaitsan.detect.patience import FEW_OWNERS, LONG_PATIENCE, patience
from awaitsan.detect.sites import function_in
from awaitsan.detect.table import ITERATION, SHAPE, Window, unalert
from awaitsan.detect.values import CONTAINERS, UNKNOWN, class_attribute, iterates_plainly, size_of, unchanged
from awaitsan.faults import fault


def _types_that_lead_to_a_container() -> frozenset[int]:
    mappings: list[dict[Any, Any]] = [{}, OrderedDict()]
    views: list[Any] = [view() for kind in mappings for view in (kind.keys, kind.values, kind.items)]
    ordered: list[Any] = [*views, {}, [], deque()]
    samples: list[Any] = [*views, *map(iter, [*ordered, set()]), *map(reversed, ordered)]
    adapters = [enumerate, zip, filter, map, itertools.islice]
    return frozenset(map(id, [*map(type, samples), *adapters]))


_LEADS_TO_CONTAINER = _types_that_lead_to_a_container()
_second_argument: Any = {}.get


def _container_behind(iterable: object) -> object:
    if issubclass(type(iterable), CONTAINERS):
        return iterable if iterates_plainly(iterable) else None
    pending = [iterable]
    for item in pending:
        if id(type(item)) in _LEADS_TO_CONTAINER and len(pending) < 16:
            for part in gc.get_referents(item):
                if issubclass(type(part), CONTAINERS):
                    return part
                pending += part if type(part) is tuple and type(item) in (zip, map) else [part]
    return None


def _delegates(kind: type) -> bool:
    """Whether its `__iter__` is watched, and may be one like `return iter(self.items)`."""
    method = class_attribute(kind, "__iter__")[0]
    if type(method) is not FunctionType or method.__code__.co_flags & CO_GENERATOR:
        return False
    return function_in(method.__code__) is not None


class _Walk:
    """Called before each advance. It dies with the loop's iterator, however the loop ends."""

    __slots__ = ("site", "container", "window", "read")

    def __init__(self, site: "IterationSite", container: object, window: Window, read: Window | None) -> None:
        self.site = site
        self.container = container  # the real iterator holds it just as long
        self.window = window
        self.read = read

    def __call__(self) -> None:
        try:
            if self.window.is_stale and self.window.actor is (actor := current()):
                event = Event(self.site, actor, Op.ADVANCE, UNKNOWN)
                event.size = size_of(self.container)
                judge.advance(event, _getframe(1), self.window)
            if self.read is not None and self.read.is_stale:
                self.read.refresh()  # each item is read when its turn comes
        except Exception as error:
            fault(error)

    def __del__(self) -> None:
        try:
            self.window.close()
            unalert(live.alerts, id(self.container), id(self.window))
            if self.window.era < self.window.actor.overlapped_in:
                self.site.misses = 0
            elif not self.site.stays_on_few or is_crowded():  # one would have run, had the loop suspended
                self.site.idle()
        except Exception:  # at exit, when the modules are already emptied
            pass


class IterationSite(ContainerSite):
    __slots__ = ("_walked",)

    def wake(self) -> None:
        super().wake()
        self._walked: set[int] | None = None  # addresses

    @property
    def stays_on_few(self) -> bool:
        """A few containers that stay around are as good as shared: a writer may come at any time."""
        return len(self._walked or ()) <= FEW_OWNERS

    def idle(self) -> None:
        """No other actor ran during the loop, or it has no live container."""
        self.misses += 1
        if self.misses > 4 * LONG_PATIENCE and not self.has_raced and not patience.warming_up:
            self.minds_containers = False
            patience.put_to_sleep(self)

    def iterate(self, iterable: Any) -> Any:
        kind = type(iterable)
        if not live.on or kind is tuple or (kind is list and not iterable and not self.awake):
            return iterable
        if kind is not list and self.flags & FOR_STATEMENT and _delegates(kind):
            # Built from C parts, so that the loop itself calls `__iter__`, once, and then lets go of the object.
            iterators = map(map, [unchanged], map(list.pop, [[iterable]]))
            return itertools.chain.from_iterable(map(self._watch, iterators, [1]))
        return self._watch(iterable, 2)

    def _watch(self, iterable: Any, depth: int) -> Any:
        try:
            container = _container_behind(iterable)
            if container is None:
                self.idle()
                return iterable
            frame, actor = _getframe(depth), current()
            read = self.read_whole(container, frame)
            if actor.task is None or not size_of(container):
                return iterable
            if self.stays_on_few:
                self._walked = {*(self._walked or ()), id(container)}
            window = Window(self, actor, cell_in(self, container, SHAPE, UNKNOWN), UNKNOWN, id(frame), self.function, 0)
            window.role = ITERATION
            if issubclass(type(container), defaultdict):
                mark = id(window)  # reading a missing key adds it, so reads matter from the start
                live.alerts.setdefault(id(container), {})[mark] = live.alerted[mark] = None
            # Built from C parts, so that no frame of ours is on the stack when the real iterator raises.
            return map(_second_argument, iter(_Walk(self, container, window, read), True), iterable)
        except Exception as error:
            fault(error)
            return iterable
