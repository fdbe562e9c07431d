"""The watch table: locations that some task has a window on, and those windows."""

import weakref
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from awaitsan.backends.actors import Actor, tally
from awaitsan.backends.stacks import Stack
from awaitsan.detect.live import Name, live, next_tick
from awaitsan.detect.patience import note_harmless, patience
from awaitsan.detect.sites import Function, Site
from awaitsan.detect.values import UNKNOWN, Marker, Token, weak_offset

if TYPE_CHECKING:
    from awaitsan.detect.events import Event

READ, STORE, ITERATION = range(3)

SHAPE = Marker("which items exist")
WHOLE = Marker("every item")
MEMBER = Marker("member")  # with a value, the key for "this value is in the list"

MOST_WRITES_LOGGED = 12
MOST_KEPT = 128  # for each task, windows that outlive the call that opened them

Mark = tuple[int, Function, int]  # a source in one running call: the frame's address, its function, the bit


class Cell:
    """One watched location. It leaves its table with its last window."""

    __slots__ = ("table", "key", "home", "ref", "token", "pending", "stale", "writes")

    def __init__(self, table: dict[Any, "Cell"], key: object, home: "Name | Box", token: Token) -> None:
        self.table = table
        self.key = key
        self.home = home
        self.ref: weakref.ref[Any] | None = None
        self.token = token  # what it should hold, if every write was seen
        self.pending: dict[Window, None] = {}  # windows that nobody else has written into
        self.stale: dict[Window, None] | None = None
        self.writes: deque[Event] | None = None
        table[key] = self

    @property
    def address(self) -> int:
        return self.home.address if isinstance(self.home, Box) else self.key  # type: ignore[return-value]

    @property
    def alerts(self) -> dict[int, dict[Any, None]]:
        return live.alerts if isinstance(self.home, Box) else self.home.alerts

    def windows(self) -> list["Window"]:
        return [*self.pending, *(self.stale or ())]

    def log(self, write: "Event") -> None:
        if self.writes is None:
            self.writes = deque(maxlen=MOST_WRITES_LOGGED)
        elif self.writes:
            last = self.writes[-1]
            if last.actor is write.actor and last.site is write.site and last.key == write.key:
                self.writes.pop()
        self.writes.append(write)

    def close(self) -> None:
        for window in self.windows():
            window.close()
        self.leave()

    def leave(self) -> None:
        table = self.table
        if table.get(self.key) is self:
            table.pop(self.key, None)
            if not table and type(self.home) is Box:
                self.home.leave()


class Box:
    """The watched locations of one container."""

    __slots__ = ("address", "ref", "kind", "cells")

    def __init__(self, container: object) -> None:
        self.address = id(container)
        self.kind = id(type(container))
        self.ref = weak_reference(container)
        self.cells: dict[Any, Cell] = {}
        live.boxes[self.address] = self

    def is_for(self, container: object) -> bool:
        return self.kind == id(type(container)) if self.ref is None else self.ref() is container

    def close(self) -> None:
        for cell in list(self.cells.values()):
            cell.close()
        self.leave()

    def leave(self) -> None:
        if live.boxes.get(self.address) is self:
            live.boxes.pop(self.address, None)
            live.alerts.pop(self.address, None)


def weak_reference(owner: object) -> "weakref.ref[Any] | None":
    return weakref.ref(owner) if weak_offset(type(owner)) else None


def find_box(container: object) -> Box | None:
    box: Box | None = live.boxes.get(id(container))
    if box is not None and not box.is_for(container):
        box.close()  # its container died, and another has the address
        return None
    return box


class Window:
    """From a task's first access to a location until that access governs nothing more."""

    role = READ
    is_open = True
    is_stale = False
    is_kept = False
    kept_for: "dict[Window, None] | None" = None  # those that close when their site falls asleep
    was_rechecked = False
    was_entered = False  # by another actor's write
    claimed = False  # the task wrote the location itself, which settles a check
    reserved = False  # it added to the location in the step that read it, as in `opening += 1`
    dropped = False  # the local that held the value was rebound
    trail: Stack = ()  # the calls from the access up to the frame that holds the window
    trail_is_whole = False
    anchor = 0  # for a store in a helper, the address of the frame at which its trail ends
    suspended: tuple[Function, int] | None = None
    rereads: tuple[tuple[int, Mark], ...] = ()
    copies: tuple[Mark, ...] = ()  # where the value went, after it was kept in an attribute
    carrier: tuple[Name, int, Any, Token] | None = None
    holds: tuple[Any, ...] = ()  # the mutexes held when it opened, where those are tracked
    was_provoked = False
    predicted: Any = None  # shared with its copies: by its tick, the act that a prediction has named

    def __init__(self, site: Site, actor: Actor, cell: Cell, token: Token, frame: int, function: Function, bit: int):
        self.site = site
        self.actor = actor
        self.cell = cell
        self.token = self.seen = token  # `token` follows the task's own writes
        self.frame = frame
        self.function = function
        self.bit = bit
        self.tick = next_tick()
        self.era = actor.era
        actor.fresh += 1
        live.attentive = True
        if patience.warming_up:
            patience.warming_up -= 1
        cell.pending[self] = None
        if live.tracker is not None:
            live.tracker.opened(self)

    def keep(self) -> None:
        """Let the window outlive its call. It closes with the task, or when newer ones push it out."""
        self.is_kept = True
        kept = self.actor.kept
        if kept is None:
            kept = self.actor.kept = {}
        elif len(kept) >= MOST_KEPT:
            next(iter(kept)).close()
        kept[self] = None
        site, *_ = self.interests() or (live.listening,)
        if site and not site.is_pinned:
            self.kept_for = site.kept = site.kept or {}
            site.kept[self] = None

    def go_stale(self) -> None:
        cell, actor = self.cell, self.actor
        self.is_stale = True
        if cell.stale is None:
            cell.stale = {}
        cell.stale[self] = None
        cell.pending.pop(self, None)
        if actor.stale is None:
            actor.stale = {}
        actor.stale[self] = None
        cell.alerts.setdefault(cell.address, {})[self] = live.alerted[self] = None

    def refresh(self, token: Token = UNKNOWN) -> None:
        """The task has looked again, so the window starts over."""
        if not self.is_open:
            return
        self.cell.pending[self] = None
        if self.is_stale:
            self._end_staleness()
        self.tick = next_tick()
        self.token = token
        self.rereads = ()
        self.suspended = None
        if live.tracker is not None:
            live.tracker.opened(self)

    def hide(self) -> None:
        """It was stale only for the sake of prediction."""
        if self.is_stale:
            self.cell.pending[self] = None
            self._end_staleness()

    def _end_staleness(self) -> None:
        self.is_stale = False
        self.actor.stale.pop(self, None)
        if self.cell.stale is not None:
            self.cell.stale.pop(self, None)
        unalert(self.cell.alerts, self.cell.address, self)

    def move_to(self, parent: Actor) -> None:
        """The value is going to a parent task, which is suspended until this one returns."""
        was_stale = self.is_stale
        if self.is_kept:
            return
        if live.tracker is not None:
            live.tracker.closed(self)
        if was_stale:
            self._end_staleness()
        self._uncount()
        tally.crossed += self.era == self.actor.era
        self.actor, self.era = parent, -1
        if live.tracker is not None:
            live.tracker.opened(self)
        if was_stale:
            self.go_stale()

    def _uncount(self) -> None:
        actor = self.actor
        if self.era == actor.era:
            actor.fresh -= 1
        elif self.era >= actor.overlapped_in:
            actor.waiting -= 1

    def release(self) -> None:
        """The call that held it has no more use for it."""
        if self.carrier is None:
            self.close()
        else:
            self.frame = 0

    def interests(self) -> tuple[Site, ...]:
        """The sites that have to be awake for a window like this to open."""
        if self.role != READ or not (self.trail or self.bit & self.function.carried):
            return (self.site,)
        gate = self.function.gate_of(self.bit)
        own = (self.site,) if self.site.function.holds_windows else ()
        return own if gate is None else (gate, *own)

    def close(self) -> None:
        if not self.is_open:
            return
        self.is_open = False
        cell, actor = self.cell, self.actor
        if self.is_stale:
            self._end_staleness()
        else:
            cell.pending.pop(self, None)
        if not cell.pending and not cell.stale:
            cell.leave()
        self._uncount()
        if self.was_entered:
            for site in self.interests():
                note_harmless(site)
        if self.is_kept:
            if actor.kept is not None:
                actor.kept.pop(self, None)
            if self.kept_for is not None:
                self.kept_for.pop(self, None)
            self.leave_carrier()
        if live.tracker is not None:
            live.tracker.closed(self)

    def lose_carrier(self, reference: object) -> None:
        """The object that held the value has died."""
        with suppress(Exception):  # at exit, when the modules are already emptied
            if not self.frame and not self.copies:
                self.close()

    def leave_carrier(self) -> None:
        if self.carrier is not None:
            name, address = self.carrier[:2]
            self.carrier = None
            self.actor.carried.pop(self, None)
            unalert(name.alerts, address, self)


def unalert(alerts: dict[int, dict[Any, None]], address: int, window: object) -> None:
    if not getattr(window, "is_stale", False):
        live.alerted.pop(window, None)
    alerted = alerts.get(address)
    if alerted is not None:
        alerted.pop(window, None)
        if not alerted:
            alerts.pop(address, None)
