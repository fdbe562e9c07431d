"""Vector clocks of bounded size.

All actors count in the same global ticks. So a clock that grows too wide can drop its oldest entries and raise a
floor, below which it takes everything as ordered. That can hide a race, and can never invent one.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from awaitsan.backends.actors import Actor

if TYPE_CHECKING:
    from awaitsan.detect.table import Window

WIDEST = 48
_NOTHING: dict[int, int] = {}


class Stamp(NamedTuple):
    """All that one actor had done and heard of, at one moment."""

    number: int
    tick: int  # of its latest access
    known: dict[int, int]
    floor: int


class Clock:
    # The mutexes held. A hold is a mutex and a serial number, which tells one acquisition from the next.
    holds: tuple[tuple[Any, int], ...] = ()
    woken_in = -1  # the era of the latest real suspension
    provoked_for = 0.0

    def __init__(self, number: int = 0) -> None:
        self.number = number
        self.tick = 0
        self.known = _NOTHING  # shared with stamps, and so replaced, never changed
        self.floor = 0

    def stamp(self) -> Stamp:
        return tuple.__new__(Stamp, (self.number, self.tick, self.known, self.floor))  # half the cost of `Stamp()`

    def follows(self, stamp: Stamp) -> bool:
        number, tick = stamp.number, stamp.tick
        return number == self.number or tick <= self.floor or self.known.get(number, 0) >= tick

    def follow_up_to(self, tick: int) -> None:
        """From now on, all that anyone has done so far counts as earlier."""
        self.floor, self.known = tick, _NOTHING

    def absorb(self, other: "Stamp | Clock") -> None:
        known, heard, floor = self.known, other.known, self.floor
        if other.floor > floor:
            self.floor = floor = other.floor
            if known and min(known.values()) <= floor:
                known = _above(floor, known)
        if heard and heard is not known and max(heard.values()) > floor:
            if not known and other.floor == floor:
                known = heard
            elif news := {n: tick for n, tick in heard.items() - known.items() if tick > known.get(n, floor)}:
                known = known | news
        if other.tick > floor and other.number != self.number and other.tick > known.get(other.number, 0):
            known = known | {other.number: other.tick}
        if len(known) > WIDEST:
            self.floor = floor = max(floor, sorted(known.values())[-(WIDEST * 2 // 3) - 1])
            known = _above(floor, known)
        self.known = known


def _above(floor: int, known: dict[int, int]) -> dict[int, int]:
    return {number: tick for number, tick in known.items() if tick > floor} if max(known.values()) > floor else _NOTHING


class ActorClock(Clock):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.open: dict[Window, None] = {}
        self.calls: dict[object, Any] = {}  # the primitive that each site is in the middle of
        self.jobs: list[Clock] = []  # threads that work for it
        self.finished: Clock | None = None  # children that have ended, which it may not have waited for yet
        self.may_join = False  # its latest await is of a kind that can wait for children

    def child_finished(self, child: Clock) -> Clock:
        if self.finished is None:
            self.finished = Clock()
        self.finished.absorb(child)
        return self.finished

    def join_so_far(self) -> None:
        """Libraries join children in too many ways to list, so any await that could have done so counts."""
        if self.finished is not None:
            self.absorb(self.finished)
        for job in self.jobs:
            self.absorb(job)

    def resume(self) -> None:
        """Watched code is running again, so the await is over."""
        self.join_so_far()
        self.may_join = False
        self.jobs = []


def clock_of(actor: Actor) -> ActorClock:
    clock: ActorClock | None = actor.clock
    if clock is None:
        clock = actor.clock = ActorClock(actor.number)
    return clock
