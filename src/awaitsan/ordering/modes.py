"""Switches the ordering modes on and off."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from awaitsan.backends.scheduling import IsOver, Scheduling
from awaitsan.backends.spawns import Spawns
from awaitsan.ordering.history import History
from awaitsan.ordering.prediction import Predictor
from awaitsan.ordering.probes import OrderProbe, Synchronisation
from awaitsan.ordering.provoke import Provoker
from awaitsan.ordering.tracker import Tracker
from awaitsan.watching.observer import Observer
from awaitsan.watching.race import Race
from awaitsan.watching.records import Actor
from awaitsan.watching.sites import Site
from awaitsan.watching.stamps import Watch


class Modes(NamedTuple):
    predict: bool = False
    strict: bool = False
    seed: int | None = None  # turns provoking on


class Holder(Protocol):
    """Makes some suspensions longer."""

    def hold_on_asyncio(self, actor: Actor, task: Any) -> IsOver | None: ...
    def hold_on_trio(self, actor: Actor, site: Site) -> IsOver | None: ...
    def timer_set(self, callback: object, handle: object) -> None: ...


class Ordering:
    def __init__(self, watch: Watch, spawns: Spawns, on_lead: Callable[[Race], None]) -> None:
        self._watch, self._spawns, self._on_lead = watch, spawns, on_lead
        self.tracker = Tracker(watch.calls)
        self.shared = Synchronisation(self.tracker)
        self.probe = partial(OrderProbe, self.shared)
        self._is_installed = self._is_wanted = False

    def observers_for(self, modes: Modes) -> list[Observer]:
        watch, tracker, shared = self._watch, self.tracker, self.shared
        observers: list[Observer] = []
        shared.compares, shared.is_strict = modes.predict or modes.strict, modes.strict
        if shared.compares:
            observers.append(History(watch, Predictor(watch.judge.report, self._on_lead), modes.predict, modes.strict))
        provoker = None if modes.seed is None else Provoker(modes.seed)
        self.hold_back_with(provoker)
        observers += [provoker] if provoker else []
        watch.roster.outsider = tracker.outsider if shared.compares else None
        watch.roster.on_new_task = tracker.new_task if shared.compares else None
        watch.roster.on_spawn = tracker.publish if shared.compares else None
        return observers

    def hold_back_with(self, holder: Holder | None) -> None:
        self.tracker.hold = holder.hold_on_asyncio if holder else None
        self.tracker.on_timer = holder.timer_set if holder else None
        self.shared.hold_on_trio = holder.hold_on_trio if holder else None
        self._is_wanted = self.shared.compares or holder is not None
        if self._is_wanted and not self._is_installed:
            self._is_installed = True
            Scheduling(self.tracker).install(self._spawns)

    def switch(self, is_on: bool) -> None:
        self.tracker.is_listening = is_on and self._is_wanted
