"""One access that reached a watched location, and how it relates to a window there."""

from enum import StrEnum
from types import FrameType
from typing import Any, NamedTuple

from awaitsan.analysis import flags
from awaitsan.backends.actors import Actor
from awaitsan.backends.stacks import Stack, capture
from awaitsan.detect.calls import Influence
from awaitsan.detect.live import live, next_tick
from awaitsan.detect.sites import Site
from awaitsan.detect.table import Window
from awaitsan.detect.values import UNKNOWN, Marker, Token

ANY = Marker("any key")


class Op(StrEnum):
    READ = "read"
    USE = "use"  # a read that fails if the key is gone, or the value is None
    ADVANCE = "advance"
    SET = "write"
    UPDATE = "update"  # `+=`
    INSERT = "insert"  # a store under a new key
    APPEND = "append"
    REMOVE = "remove"
    CLEAR = "clear"
    REORDER = "reorder"
    REPLACE = "replace"  # the container itself is replaced, where it was kept


OVERWRITES = frozenset({Op.SET, Op.INSERT, Op.CLEAR, Op.REPLACE})
CUMULATIVE = frozenset({Op.UPDATE, Op.INSERT, Op.APPEND})
REMOVALS = frozenset({Op.REMOVE, Op.CLEAR})
STRUCTURAL = REMOVALS | {Op.INSERT, Op.APPEND, Op.REORDER}
READS = frozenset({Op.READ, Op.USE, Op.ADVANCE})


class Event:
    key: object = ANY
    size = -1  # of the container, before the access
    owner = ""  # the name of the class or module that has the attribute
    is_tolerant = False  # it works whatever another task did, as `pop` with a default does
    is_per_thread = False
    moves_items = False  # of a sequence, to other positions
    is_increment = False  # the store that ends `x += await f()`
    # The next three describe a read of a stored value.
    is_tested = False
    is_polled = False
    is_same_call = False
    stack: Stack = ()
    context: dict[str, Any] | None = None
    # Its place in the order of actors, and the mutexes held, where those are tracked.
    stamp: Any = None
    mutexes: frozenset[Any] = frozenset()

    def __init__(self, site: Site, actor: Actor, op: Op, before: Token, token: Token = UNKNOWN) -> None:
        self.site = site
        self.actor = actor
        self.op = op
        self.before = before
        self.token = token
        self.tick = next_tick()

    def record(self, frame: FrameType, depth: int = 24) -> None:
        """Note what a report would need, while the stack is still there."""
        if not self.stack:
            self.stack = capture(frame, depth)
            self.actor.current_name()
            if live.context is not None:
                self.context = live.context()

    @property
    def is_cumulative(self) -> bool:
        return self.op in CUMULATIVE or self.is_increment or bool(self.site.flags & flags.FRESH)


class Relation(NamedTuple):
    """How a window bears on a later access by the same task."""

    derived: bool = False  # the written value comes from the window's read
    governed: bool = False
    waited: bool = False  # the read decided whether to wait, and the task did wait
    handed: bool = False
    polled: bool = False
    reserved: bool = False  # the same test read another location, which the task claimed at once
    cuts: bool = False  # the read gave a position, at which the task now slices
    reread_at: int = 0  # the tick of the latest other read that feeds the write


def relate(window: Window, then: Event, influences: dict[int, Influence]) -> Relation:
    derived = governed = waited = handed = polled = False
    for frame, function, bit in ((window.frame, window.function, window.bit), *window.copies):
        influence = influences.get(frame)
        if influence is None or influence.function is not function:
            continue
        derived |= bool(influence.data & bit) and not window.dropped
        governed |= bool(influence.guards & bit)
        handed |= bool(function.handed & bit)
        polled |= bool(function.polled & bit)
        if influence.waits & bit and window.suspended is not None and window.suspended[0] is function:
            line = window.suspended[1]
            spans = function.points.wait_lines.items()
            waited |= any(test & bit and first <= line <= last for test, (first, last) in spans)
    reread_at = 0
    for tick, (frame, function, bit) in window.rereads:
        influence = influences.get(frame)
        if influence is not None and influence.function is function and influence.data & bit:
            reread_at = tick
    polled |= bool(window.site.function.polled & window.site.bit)
    cuts = bool(then.site.flags & flags.CUTS and window.bit & window.function.measured)
    cuts &= then.site.function is window.function and not window.dropped
    return Relation(derived, governed, waited, handed, polled, governed and _has_reserved(window), cuts, reread_at)


def _has_reserved(window: Window) -> bool:
    gate = window.function.gate_of(window.bit)
    held = list(window.function.frames.get(window.frame, {}).items()) if gate is not None else []
    return any(sibling.reserved for bit, siblings in held if bit & gate.bit for sibling in siblings)


class Race(NamedTuple):
    """A verdict, before it is turned into a finding."""

    kind: str
    first: Window | None
    other: Event | None
    then: Event
    first_stack: Stack = ()  # the callers of the first access
    then_depth: int = 0  # how many calls lie between the last access and the frame that holds the window
    is_predicted: bool = False
