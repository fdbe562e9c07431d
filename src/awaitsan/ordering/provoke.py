"""`--provoke`: makes real suspensions inside open windows longer, so that near misses happen."""

import random
import sys
import weakref
from collections.abc import Callable
from typing import Any

from awaitsan.backends import tasks
from awaitsan.backends.scheduling import IsOver
from awaitsan.ordering.clocks import clock_of
from awaitsan.rules.case import Role
from awaitsan.watching.observer import NO_READS, Observer
from awaitsan.watching.records import Actor, Stamp
from awaitsan.watching.sites import Site

SHORTEST, LONGEST = 0.05, 0.1
MOST_IN_ALL = 30.0
MOST_FOR_ONE_TASK = 1.0
CERTAIN_DELAYS = 3  # for each site. After them, the chance halves with each window.
_SHARE_OF_A_TIMEOUT = 0.25
_TIMEOUT_WORDS = ("timeout", "cancel", "_release_waiter")
_MOST_TIMEOUTS = 256
_MOST_WAITING = 256


class Provoker(Observer):
    def __init__(self, seed: int) -> None:
        super().__init__(NO_READS, False)
        self._seed = seed
        self._windows: dict[Site, int] = {}
        self._timeouts: list[weakref.ref[Any]] = []
        self.total = 0.0

    def opened(self, stamp: Stamp) -> None:
        # A trio instrument runs in a task's name, but outside its coroutine, where nothing can suspend.
        if stamp.era < 0 or getattr(tasks.coroutine_of(stamp.actor.real_task()), "cr_running", True):
            waiting = stamp.actor.unprovoked = stamp.actor.unprovoked or []
            if len(waiting) > _MOST_WAITING:
                waiting[:] = [item for item in waiting if item.is_open][-_MOST_WAITING // 2 :]
            waiting.append(stamp)

    def timer_set(self, callback: object, handle: object) -> None:
        name = getattr(callback, "__qualname__", type(callback).__name__).lower()
        if any(word in name for word in _TIMEOUT_WORDS) and "set_result" not in name and hasattr(handle, "when"):
            self._timeouts = [*self._live_timeouts()[-_MOST_TIMEOUTS:], weakref.ref(handle)]

    def _live_timeouts(self) -> list["weakref.ref[Any]"]:
        return [item for item in self._timeouts if (handle := item()) is not None and not handle.cancelled()]

    def hold_on_asyncio(self, actor: Actor, task: Any) -> IsOver | None:
        if task.cancelling() or not actor.unprovoked:
            return None
        time = task.get_loop().time
        deadlines = [handle.when() - time() for item in self._live_timeouts() if (handle := item()) is not None]
        return _after(self._delay(actor, min((left for left in deadlines if left > 0), default=float("inf"))), time)

    def hold_on_trio(self, actor: Actor, site: Site) -> IsOver | None:
        if not has_just_woken_on_trio(actor, site):
            return None
        trio = sys.modules["trio"]
        return _after(self._delay(actor, trio.current_effective_deadline() - trio.current_time()), trio.current_time)

    def _delay(self, actor: Actor, time_left: float) -> float:
        clock = clock_of(actor)
        delay = 0.0
        stamps, actor.unprovoked = actor.unprovoked or [], None
        for site in dict.fromkeys(stamp.site for stamp in stamps if _is_waiting(stamp)):
            count = self._windows[site] = self._windows.get(site, 0) + 1
            if count <= CERTAIN_DELAYS + 20:
                # Seeded for each decision, so that none depends on what other sites did.
                checksum = site.function.module.checksum(site.plan.statement)
                dice = random.Random(f"{self._seed} {site.function.plan.qualname} {checksum} {count}")
                if dice.random() < 0.5 ** (count - CERTAIN_DELAYS):
                    delay = max(delay, dice.uniform(SHORTEST, LONGEST))
        room = min(time_left * _SHARE_OF_A_TIMEOUT, MOST_IN_ALL - self.total, MOST_FOR_ONE_TASK - clock.provoked_for)
        delay = min(delay, room)
        if delay < SHORTEST / 5:
            return 0
        self.total += delay
        clock.provoked_for += delay
        return delay


def has_just_woken_on_trio(actor: Actor, site: Site) -> bool:
    clock = clock_of(actor)
    if clock.woken_in != actor.era or not hasattr(actor.real_task(), "parent_nursery"):
        return False
    if clock.paused_at is None or clock.paused_at.function is not site.function:
        return False  # the suspension was further in, and code has run since
    clock.woken_in = -1
    return type(sys.modules["trio"].lowlevel.current_clock()).__name__ == "SystemClock"  # a mock may never advance


def _after(delay: float, time: Callable[[], float]) -> IsOver | None:
    until = time() + delay
    return (lambda: time() >= until) if delay else None


def _is_waiting(stamp: Stamp) -> bool:
    """A store counts only if the source shows that it is read back."""
    return stamp.is_open and (stamp.role is not Role.STORE or stamp.site.window is not None)
