"""Switches the ordering modes on and off."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from awaitsan.backends.scheduling import Scheduling
from awaitsan.backends.spawns import Spawns
from awaitsan.ordering.history import History
from awaitsan.ordering.prediction import Predictor
from awaitsan.ordering.probes import OrderProbe, Synchronisation
from awaitsan.ordering.provoke import Provoker
from awaitsan.ordering.tracker import Tracker
from awaitsan.watch.observer import Observer
from awaitsan.watch.race import Race
from awaitsan.watch.stamps import Watch


class Modes(NamedTuple):
    predict: bool = False
    strict: bool = False
    seed: int | None = None  # turns provoking on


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
        self.hold_back_with(None if modes.seed is None else Provoker(modes.seed), observers)
        watch.roster.outsider = tracker.outsider if shared.compares else None
        watch.roster.on_new_task = tracker.new_task if shared.compares else None
        watch.roster.on_spawn = tracker.publish if shared.compares else None
        return observers

    def hold_back_with(self, provoker: Provoker | None, observers: list[Observer]) -> None:
        self.tracker.delay_for = provoker and provoker.delay_on_asyncio
        self.tracker.on_timer = provoker and provoker.timer_set
        self.shared.delay_on_trio = provoker and provoker.delay_on_trio
        observers += [provoker] if provoker else []
        self._is_wanted = self.shared.compares or provoker is not None
        if self._is_wanted and not self._is_installed:
            self._is_installed = True
            Scheduling(self.tracker).install(self._spawns)

    def switch(self, is_on: bool) -> None:
        self.tracker.is_listening = is_on and self._is_wanted
