"""Probes on the items of dicts, lists, sets, deques and their subclasses.

Each repeats the same frame of `try` and operand stack, because a shared wrapper would double the cost of a probe.
"""

from collections import defaultdict
from sys import _getframe
from types import BuiltinMethodType, FrameType, MethodType
from typing import Any

from awaitsan.analysis import flags
from awaitsan.backends.actors import Actor, current
from awaitsan.detect import calls, judge, mutations, stores
from awaitsan.detect.events import Event, Op
from awaitsan.detect.live import live
from awaitsan.detect.mutations import MISSING
from awaitsan.detect.patience import is_opening, missed, passed_by, wake_mutators
from awaitsan.detect.sites import Site
from awaitsan.detect.table import MEMBER, SHAPE, WHOLE, Box, Cell, Window, find_box
from awaitsan.detect.values import (
    ABSENT,
    CONTAINERS,
    SEQUENCES,
    UNKNOWN,
    Token,
    key_of,
    peek_item,
    size_of,
    token_of,
)
from awaitsan.faults import fault


def cell_in(site: Site, container: object, key: object, token: Token) -> Cell:
    box = find_box(container)
    if box is None:
        box = Box(container)
        wake_mutators(site)
    cell = box.cells.get(key)
    if cell is None:
        cell = Cell(box.cells, key, box, token)
        cell.ref = box.ref
    return cell


class ContainerSite(Site):
    __slots__ = ()

    def item(self, container: Any, key: Any) -> Any:
        """`container[key]`."""
        try:
            if issubclass(type(container), CONTAINERS):
                self._read_item(container, key, _getframe(1))
            elif self.minds_containers:
                missed(self, container)
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(key)
        return container

    def begin(self, container: Any, key: Any) -> Any:
        """The read of `container[key] += await f()`. A list would be extended in place, which loses nothing."""
        try:
            if issubclass(type(container), CONTAINERS) and not issubclass(type(peek_item(container, key)), CONTAINERS):
                self._read_item(container, key, _getframe(1))
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(key)
        return container

    def member(self, key: Any, container: Any) -> Any:
        """`key in container`."""
        try:
            if issubclass(type(container), CONTAINERS):
                self._read_item(container, key, _getframe(1))
            elif self.minds_containers:
                missed(self, container)
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(container)
        return key

    def whole(self, container: Any) -> Any:
        try:
            if issubclass(type(container), CONTAINERS):
                self.has_met_containers = True
                is_traced = live.history is not None and self.is_traced
                if (self.opens and self.awake) or id(container) in live.alerts or is_traced:
                    self.read_whole(container, _getframe(1))
            elif self.minds_containers:
                missed(self, container)
        except Exception as error:
            fault(error)
        return container

    def store(self, value: Any, container: Any, key: Any) -> Any:
        """`container[key] = value`."""
        try:
            if issubclass(type(container), CONTAINERS):
                self._store(container, key, token_of(value), _getframe(1))
            elif self.minds_containers:
                missed(self, container)
        except Exception as error:
            fault(error)
        if self.keeps & 2:
            live.operands.stack.append(key)
        if self.keeps & 1:
            live.operands.stack.append(container)
        return value

    def write(self, container: Any, key: Any, value: Any = UNKNOWN) -> Any:
        """A store whose value is not at hand, such as one target of several."""
        try:
            if issubclass(type(container), CONTAINERS):
                self._store(container, key, token_of(value), _getframe(1))
            elif self.minds_containers:
                missed(self, container)
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(key)
        return container

    def update(self, container: Any, key: Any) -> Any:
        try:
            if (id(container) in live.boxes or live.history is not None) and issubclass(type(container), CONTAINERS):
                old = peek_item(container, key)
                if issubclass(type(old), CONTAINERS):
                    mutations.extend_in_place(self, old, _getframe(1))
                else:
                    mutations.set_item(self, container, key, UNKNOWN, _getframe(1), Op.UPDATE)
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(key)
        return container

    def delete(self, container: Any, key: Any) -> Any:
        try:
            if issubclass(type(container), CONTAINERS) and mutations.is_watched(self, container, key):
                mutations.set_item(self, container, key, ABSENT, _getframe(1), Op.REMOVE)
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(key)
        return container

    def splice(self, container: Any) -> Any:
        try:
            if issubclass(type(container), SEQUENCES):
                mutations.set_slice(self, container, _getframe(1))
        except Exception as error:
            fault(error)
        return container

    def mutate(self, container: Any) -> Any:
        """The first argument of a function such as `heappush`."""
        try:
            if issubclass(type(container), SEQUENCES):
                mutations.call_method(self, container, MISSING, MISSING, _getframe(1))
        except Exception as error:
            fault(error)
        return container

    def call(self, method: Any, first: Any = MISSING, second: Any = MISSING) -> Any:
        """`container.method(first, second)`, just before the call."""
        try:
            container = method.__self__ if type(method) is BuiltinMethodType or type(method) is MethodType else method
            if not issubclass(type(container), CONTAINERS):
                missed(self, container)
            elif self.bit:
                self._read_item(container, first, _getframe(1))
            else:
                self.has_met_containers = True
                if id(container) in live.boxes or (live.history is not None and self.is_traced):
                    self.misses = 0
                    mutations.call_method(self, container, first, second, _getframe(1))
                else:
                    passed_by(self)
        except Exception as error:
            fault(error)
        if self.keeps & 2:
            live.operands.stack.append(second)
        if self.keeps & 1:
            live.operands.stack.append(first)
        return method

    def _store(self, container: object, key: object, token: Token, frame: FrameType) -> None:
        self.has_met_containers = True
        had_read = False
        if mutations.is_watched(self, container, key):
            had_read = mutations.set_item(self, container, key, token, frame)
        is_remembered = self.awake and self.flags & flags.BLIND and live.on
        if is_remembered and not had_read and (actor := stores.storing_actor(self)) is not None:
            stores.remember(
                self, actor, cell_in(self, container, mutations.position(container, key), token), token, frame
            )

    def _read_item(self, container: object, key: object, frame: FrameType) -> None:
        self.has_met_containers = True
        is_alerted = id(container) in live.alerts
        holder = self.holder(frame) if self.opens and self.awake else None
        if not is_alerted and holder is None and (live.history is None or not self.is_traced):
            return
        if self.flags & flags.MEMBERSHIP and issubclass(type(container), SEQUENCES):
            place, token = (MEMBER, key_of(key)), UNKNOWN
        else:
            place, token = mutations.position(container, key), token_of(peek_item(container, key))  # type: ignore[assignment]
        is_indexed = not self.label and not self.flags & flags.MEMBERSHIP
        if token is ABSENT and is_indexed and issubclass(type(container), dict):
            if issubclass(type(container), defaultdict):
                mutations.insert_default(self, container, place, frame)
            if hasattr(type(container), "__missing__"):
                token = UNKNOWN
        actor = current()
        event = Event(self, actor, Op.USE if is_indexed or self.flags & flags.DEREFERENCED else Op.READ, token)
        event.key, event.is_tolerant = place, bool(self.flags & flags.MEMBERSHIP)
        if is_alerted and actor.stale and (box := find_box(container)) is not None:
            cells = [cell for name in (place, SHAPE, WHOLE) if (cell := box.cells.get(name)) is not None]
            if windows := judge.stale_windows(actor, cells):
                same_key = [window for window in windows if window.cell.key == place or window.cell.key is WHOLE]
                judge.read(event, self._frame(frame), windows, same_key)
        if holder is not None:
            self.open(actor, container, place, token, holder)
        if live.history is not None and live.on and self.is_traced:
            live.history.container(event, container, frame)

    def read_whole(self, container: object, frame: FrameType) -> Window | None:
        self.has_met_containers = True
        is_alerted = id(container) in live.alerts
        holder = self.holder(frame) if self.opens and self.awake else None
        if not is_alerted and holder is None and (live.history is None or not self.is_traced):
            return None
        reads_shape = self.flags & flags.SHAPE or (self.flags & flags.KEYS and issubclass(type(container), dict))
        place, size, actor = SHAPE if reads_shape else WHOLE, size_of(container), current()
        event = Event(self, actor, Op.READ, size)
        event.key = place
        if is_alerted and actor.stale and (box := find_box(container)) is not None:
            windows = [window for window in list(actor.stale) if window.cell.home is box]
            if reads_shape and issubclass(type(container), dict | set):
                windows = [window for window in windows if window.cell.key is SHAPE or window.cell.key is WHOLE]
            if windows:
                judge.read_whole(event, self._frame(frame), windows)
        window = self.open(actor, container, place, size, holder) if holder is not None else None
        if live.history is not None and live.on and self.is_traced:
            live.history.container(event, container, frame)
        return window

    def _frame(self, frame: FrameType) -> FrameType:
        return calls.own_frame(self, frame) if self.flags & flags.NESTED else frame

    def holder(self, frame: FrameType) -> calls.Holder | None:
        if live.on and is_opening(self):
            return calls.find_holder(self._frame(frame), self.function, self.bit)
        return None

    def open(self, actor: Actor, container: object, key: object, token: Token, holder: calls.Holder) -> Window | None:
        if actor.task is None:
            return None
        cell = cell_in(self, container, key, UNKNOWN if key is SHAPE or key is WHOLE else token)
        window = Window(self, actor, cell, token, 0, self.function, self.bit)
        calls.hand_over(window, holder)
        return window
