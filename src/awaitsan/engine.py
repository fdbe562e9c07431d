"""The parts that exist once in a process: the import hook, the detector's switch, and the collector."""

import os
from collections.abc import Callable
from typing import Any

from awaitsan.backends import spawns
from awaitsan.detect import live as watching
from awaitsan.detect.live import live
from awaitsan.detect.patience import patience
from awaitsan.instrument.catalog import Variant
from awaitsan.instrument.hook import Instrumenter
from awaitsan.instrument.scope import Scope
from awaitsan.instrument.swap import Swapper
from awaitsan.instrument.upgrade import Upgrader
from awaitsan.report.collector import Collector
from awaitsan.report.model import Record
from awaitsan.settings import Settings


class Engine:
    instance: "Engine | None" = None

    def __init__(self, scope: Scope, root: str) -> None:
        self.instrumenter = Instrumenter(scope, Variant())
        self.collector = Collector(root, self._describe_scope)
        self.modes = Settings()
        self._upgrader = Upgrader(self.instrumenter)
        self._swapper = Swapper()
        self._reasons: set[object] = set()
        self._caller: Callable[[], int] = int
        self._swept_with = -1
        self._is_hooked = False
        live.report = self.collector.report
        os.register_at_fork(after_in_child=self.collector.start_process)

    @classmethod
    def covering(cls, scope: Scope, root: str) -> "Engine":
        if cls.instance is None:
            cls.instance = cls(scope, root)
        else:
            cls.instance.instrumenter.scope.widen(scope)
        return cls.instance

    def _describe_scope(self) -> Record:
        instrumenter = self.instrumenter
        return {
            "modules": sorted(instrumenter.modules),
            "skipped": dict(instrumenter.skipped),
            "matched": sorted(instrumenter.scope.matched),
        }

    def set_modes(self, settings: Settings) -> None:
        before, self.modes = self.modes, settings
        if _ordering(before) != _ordering(settings):
            from awaitsan.detect.ordering.modes import set_modes

            watching.stop_watching()
            seed = settings.seed if settings.provoke else None
            set_modes(settings.predict, settings.strict, seed, self.collector.add_lead)
            self._apply_switch()

    def rewrite(self, switchable: bool) -> None:
        """From now on, rewrite what is imported. Also upgrade what has been."""
        modes, before = self.modes, self.instrumenter.variant
        ordered = before.ordered or modes.predict or modes.strict or modes.provoke
        variant = Variant(
            before.switchable if self._is_hooked else switchable, ordered, before.lingers or modes.provoke
        )
        if variant != before:
            self.instrumenter.variant = variant
            self.instrumenter.modules.clear()
        self._is_hooked = True
        spawns.install()
        self.instrumenter.install()
        self._upgrader.add_loaded_modules()
        self._upgrader.sweep()

    def sweep_again_later(self, namespace: dict[str, Any]) -> None:
        """The caller's module is still running its old code, and will define more functions from it."""
        self._caller, self._swept_with = namespace.__len__, -1
        spawns.spawns.on_loop_start = self._loop_starts
        spawns.spawns.on_next_task.append(self._sweep_if_needed)

    def _sweep_if_needed(self) -> None:
        if self._caller() != self._swept_with:
            self._swept_with = self._caller()
            self._upgrader.sweep()

    def _loop_starts(self, coroutine: Any) -> Any:
        self._sweep_if_needed()
        return self._upgrader.renew(coroutine)

    def start_afresh(self) -> None:
        """For a new test: every site is watched again, and earlier accesses are not compared with its own."""
        patience.start_over()
        if live.history is not None:
            live.history.clear()

    def switch(self, reason: object, on: bool) -> None:
        """The detector is on while anyone has a reason for that."""
        if on:
            self._reasons.add(reason)
        else:
            self._reasons.discard(reason)
        self._apply_switch()

    def rest(self) -> None:
        """The next burst is a while away."""
        self._swapper.search(list(self.instrumenter.modules))
        if not self._reasons:
            self._swapper.use(rewritten=False)
        if self._reasons:  # another thread has just begun to watch
            self._swapper.use(rewritten=True)

    def _apply_switch(self) -> None:
        spawns.spawns.recording = bool(self._reasons)
        if self._reasons:
            self._swapper.use(rewritten=True)
            watching.start_watching()
        elif live.on:
            watching.stop_watching()


def _ordering(settings: Settings) -> tuple[object, ...]:
    return settings.predict, settings.strict, settings.provoke and (settings.seed,)
