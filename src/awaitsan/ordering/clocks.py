"""Vector clocks of bounded size.

All actors count in the same global ticks. So a clock that grows too wide can drop its oldest entries and raise a
floor, below which it takes everything as ordered. That can hide a race, and can never invent one.
"""

from typing import Final, final

from awaitsan.watching.records import Actor
from awaitsan.watching.sites import Site

WIDEST: Final = 48
_NOTHING: dict[int, int] = {}


class Clock:
    """All that one actor has done and heard of."""

    number: int
    tick: int  # of its latest access
    known: dict[int, int]  # shared between clocks, and so replaced, never changed
    floor: int
    holds: "tuple[Hold, ...]"

    def __init__(self, number: int) -> None:
        self.number, self.known, self.holds = number, _NOTHING, ()
        self.tick = self.floor = 0

    def moment(self) -> "Clock":
        moment = Clock(self.number)
        moment.tick, moment.known, moment.floor, moment.holds = self.tick, self.known, self.floor, self.holds
        return moment

    def follows(self, other: "Clock") -> bool:
        if other.number == self.number or other.tick <= self.floor:
            return True
        return self.known.get(other.number, 0) >= other.tick

    def follow_up_to(self, tick: int) -> None:
        """From now on, all that anyone has done so far counts as earlier."""
        self.floor, self.known = tick, _NOTHING

    def absorb(self, other: "Clock") -> None:
        known = self.known
        if other.floor > self.floor:
            self.floor = other.floor
            known = _above(self.floor, known)
        if not known and other.floor == self.floor:
            known = other.known
        elif other.known is not known:
            for number, tick in other.known.items():
                if tick > self.floor and tick > known.get(number, 0):
                    known = known.copy() if known is self.known else known
                    known[number] = tick
        if other.tick > self.floor and other.number != self.number and other.tick > known.get(other.number, 0):
            known = known.copy() if known is self.known or known is other.known else known
            known[other.number] = other.tick
        if len(known) > WIDEST:
            self.floor = max(self.floor, sorted(known.values())[-(WIDEST * 2 // 3) - 1])
            known = _above(self.floor, known)
        self.known = known


def _above(floor: int, known: dict[int, int]) -> dict[int, int]:
    return {number: tick for number, tick in known.items() if tick > floor}


@final
class Channel(Clock):
    """What has been sent through one primitive."""

    capacity: float
    holders: int
    reference: object

    def __init__(self) -> None:
        Clock.__init__(self, 0)
        self.capacity, self.holders, self.reference = 0, 0, None


@final
class Hold:
    """One acquisition of a mutex."""

    mutex: Channel

    def __init__(self, mutex: Channel) -> None:
        self.mutex = mutex


def share_a_mutex(mine: tuple[Hold, ...], theirs: tuple[Hold, ...]) -> bool:
    one: Hold
    another: Hold
    for one in mine:
        for another in theirs:
            if one.mutex is another.mutex:
                return True
    return False


@final
class ActorClock(Clock):
    using: dict[Site, object]  # the primitive that each site is in the middle of
    jobs: list[Clock]  # threads that work for it
    finished: Clock | None  # children that have ended, which it may not have waited for yet
    may_join: bool  # its latest await is of a kind that can wait for children
    paused_at: Site | None
    woken_in: int  # the era of its latest real suspension
    provoked_for: float

    def __init__(self, number: int) -> None:
        Clock.__init__(self, number)
        self.using, self.jobs = {}, []
        self.finished = self.paused_at = None
        self.may_join, self.woken_in, self.provoked_for = False, -1, 0

    def child_finished(self, child: Clock) -> Clock:
        if self.finished is None:
            self.finished = Clock(0)
        self.finished.absorb(child)
        return self.finished

    def join_so_far(self) -> None:
        """Libraries join children in too many ways to list, so any await that could have done so counts."""
        job: Clock
        if self.may_join:
            if self.finished is not None:
                self.absorb(self.finished)
            for job in self.jobs:
                self.absorb(job)

    def resume(self) -> None:
        """Watched code is running again, so the await is over."""
        if self.may_join:
            self.join_so_far()
            self.may_join, self.jobs = False, []


def clock_of(actor: Actor) -> ActorClock:
    clock: ActorClock | None = actor.clock  # type: ignore[assignment]
    if clock is None:
        clock = actor.clock = ActorClock(actor.number)
    return clock
