"""`--provoke`: makes real suspensions inside open windows longer, so that near misses happen."""

import random
import sys
import weakref
from typing import Any

from awaitsan.backends import tasks
from awaitsan.ordering.clocks import clock_of
from awaitsan.rules.case import Role
from awaitsan.watch.observer import NO_READS, Observer
from awaitsan.watch.records import Actor, Stamp
from awaitsan.watch.sites import Site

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
            waiting = clock_of(stamp.actor).unprovoked
            if len(waiting) > _MOST_WAITING:
                waiting[:] = [item for item in waiting if item.is_open][-_MOST_WAITING // 2 :]
            waiting.append(stamp)

    def timer_set(self, callback: object, handle: object) -> None:
        name = getattr(callback, "__qualname__", type(callback).__name__).lower()
        if any(word in name for word in _TIMEOUT_WORDS) and "set_result" not in name and hasattr(handle, "when"):
            self._timeouts = [*self._live_timeouts()[-_MOST_TIMEOUTS:], weakref.ref(handle)]

    def _live_timeouts(self) -> list["weakref.ref[Any]"]:
        return [item for item in self._timeouts if (handle := item()) is not None and not handle.cancelled()]

    def delay_on_asyncio(self, actor: Actor, task: Any) -> float:
        if task.cancelling() or not clock_of(actor).unprovoked:
            return 0
        now = task.get_loop().time()
        deadlines = [handle.when() for item in self._live_timeouts() if (handle := item()) is not None]
        return self._delay(actor, min((when - now for when in deadlines if when > now), default=float("inf")))

    def delay_on_trio(self, actor: Actor, site: Site) -> float:
        clock = clock_of(actor)
        paused_at = clock.paused_at
        if actor.task is None or not hasattr(actor.real_task(), "parent_nursery") or clock.woken_in != actor.era:
            return 0
        if paused_at is None or paused_at.function is not site.function:
            return 0  # the suspension was further in, and code has run since
        clock.woken_in = -1
        trio = sys.modules["trio"]
        if type(trio.lowlevel.current_clock()).__name__ != "SystemClock":
            return 0  # a mock clock may never advance
        return self._delay(actor, trio.current_effective_deadline() - trio.current_time())

    def _delay(self, actor: Actor, time_left: float) -> float:
        clock = clock_of(actor)
        delay = 0.0
        stamps, clock.unprovoked = clock.unprovoked, []
        for site in dict.fromkeys(stamp.site for stamp in stamps if _is_waiting(stamp)):
            count = self._windows[site] = self._windows.get(site, 0) + 1
            if count <= CERTAIN_DELAYS + 20:
                # Seeded for each decision, so that none depends on what other sites did.
                dice = random.Random(f"{self._seed} {site.function.plan.qualname} {site.plan.statement[2]} {count}")
                if dice.random() < 0.5 ** (count - CERTAIN_DELAYS):
                    delay = max(delay, dice.uniform(SHORTEST, LONGEST))
        room = min(time_left * _SHARE_OF_A_TIMEOUT, MOST_IN_ALL - self.total, MOST_FOR_ONE_TASK - clock.provoked_for)
        delay = min(delay, room)
        if delay < SHORTEST / 5:
            return 0
        self.total += delay
        clock.provoked_for += delay
        return delay


def _is_waiting(stamp: Stamp) -> bool:
    """A store counts only if the source shows that it is read back."""
    return stamp.is_open and (stamp.role is not Role.STORE or stamp.site.window is not None)
