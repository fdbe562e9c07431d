"""The one object that owns a process's state."""

import atexit
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from awaitsan import late, system
from awaitsan.backends.patching import after, before, for_each_loop_class
from awaitsan.backends.positions import HAS_COLUMNS
from awaitsan.backends.requests import Requests
from awaitsan.backends.spawns import Spawns
from awaitsan.faults import let_finalizers_import, tell
from awaitsan.finding import Record
from awaitsan.loading import originals
from awaitsan.loading.escapes import escaped
from awaitsan.loading.hook import Finder
from awaitsan.loading.instrumenter import Instrumenter
from awaitsan.loading.link import Linker
from awaitsan.loading.scope import Scope
from awaitsan.loading.swap import Swapper
from awaitsan.loading.upgrade import Upgrader
from awaitsan.plan import SiteKind, Variant
from awaitsan.runtime.collector import Collector
from awaitsan.runtime.coverage import Coverage
from awaitsan.runtime.describe import FindingBuilder
from awaitsan.settings import Settings
from awaitsan.stores.clients import Clients
from awaitsan.watching.native import IS_COMPILED
from awaitsan.watching.observer import Observer
from awaitsan.watching.stamps import Watch

if TYPE_CHECKING:
    from awaitsan.ordering.modes import Ordering

_NO_COLUMNS = "PYTHONNODEBUGRANGES or -X no_debug_ranges is set, so calls cannot be followed and verdicts can be wrong"


class Process:
    instance: "Process | None" = None

    def __init__(self, scope: Scope, root: str) -> None:
        self.builder = FindingBuilder(root)
        self.collector = Collector(self.builder, self._describe)
        self.watch = Watch(self.collector.report)
        self.linker = Linker(self.watch)
        self.watch.failures.functions = self.linker.functions
        self.instrumenter = Instrumenter(scope, self.linker)
        self.finder = Finder(self.instrumenter)
        self.coverage = Coverage(self.linker.functions, self.builder.relative_path)
        self.spawns = Spawns(self.watch.family, self._use_trio)
        self.modes = Settings()
        self.stores = Clients(self.watch)
        self._ordering: Ordering | None = None
        self._mode_observers: list[Observer] = []
        self._upgrader = Upgrader(self.instrumenter)
        self._swapper = Swapper()
        self._reasons: set[object] = set()
        self._is_hooked = False
        system.at_fork(after_in_child=self.collector.start_process)

    @classmethod
    def covering(cls, scope: Scope, root: str, is_alone: bool = False) -> "Process":
        """While others are watching, a scope can only add to theirs."""
        if cls.instance is None:
            cls.instance = cls(scope, root)
        else:
            known = cls.instance.instrumenter.scope
            known.widen(scope)
            if is_alone:
                known.take_exclusions_from(scope)
        return cls.instance

    def _use_trio(self, running_task: Callable[[], object]) -> None:
        self.watch.roster.trio_task = running_task

    def _describe(self) -> Record:
        instrumenter = self.instrumenter
        # An upgraded module may still be waiting for its sweep, which names such functions itself.
        loaded = {name: path for name, path in list(instrumenter.modules.items()) if not self._upgrader.has(path)}
        unwatched = self.finder.sharing.passed_by() | escaped(loaded, self.linker.functions)
        return {
            "modules": sorted(instrumenter.modules),
            "skipped": unwatched | instrumenter.skipped | self.stores.unwatched,
            "matched": sorted(instrumenter.scope.matched),
            "functions_run": self.coverage.functions_run(),
            "forgotten": self.watch.locations.forgotten,
            **self.coverage.describe(),
        }

    @property
    def ordering(self) -> "Ordering":
        if self._ordering is None:
            with late.importing():  # the default mode loads none of that
                from awaitsan.ordering.modes import Ordering

            self._ordering = Ordering(self.watch, self.spawns, self.collector.add_lead)
            self.linker.makers[SiteKind.ORDER] = self._ordering.probe
        return self._ordering

    def set_modes(self, settings: Settings) -> None:
        before, self.modes = self.modes, settings
        if self._is_hooked:
            self.stores.want(not settings.no_stores)
        if _ordering(before) != _ordering(settings):
            with late.importing():
                from awaitsan.ordering.modes import Modes

            self._mode_observers = self.ordering.observers_for(Modes(*_ordering(settings)))
            self.observe([])

    def observe(self, observers: list[Observer]) -> None:
        """Besides those of the modes."""
        self.watch.observe([*self._mode_observers, *observers])
        self.reset()
        self._apply_switch()

    def rewrite(self, switchable: bool, swaps: bool = False, doubles: bool = False) -> None:
        """From now on, rewrite what is imported. Also upgrade what has been."""
        modes, old = self.modes, self.instrumenter.variant
        lingers = old.lingers or modes.provoke or doubles
        ordered = old.ordered or modes.predict or modes.strict or lingers
        variant = Variant(*(old[:2] if self._is_hooked else (switchable, swaps)), ordered, lingers)
        if ordered:
            self.ordering.switch(bool(self._reasons))
        if variant != old:
            self.instrumenter.variant = variant
            self.instrumenter.modules.clear()
        if not self._is_hooked:
            self._is_hooked = True
            self._hook_libraries()
            if not HAS_COLUMNS:
                tell(_NO_COLUMNS)
        self.finder.install()
        self.stores.want(not modes.no_stores)
        self._upgrader.add_loaded_modules()
        self._upgrader.sweep()

    def _hook_libraries(self) -> None:
        self.spawns.install()
        Requests(self.watch.roster.routed).install()
        originals.install()
        let_finalizers_import()
        for_each_loop_class(lambda loop_class: before(loop_class, "call_exception_handler", self._callback_failed))
        for_each_loop_class(lambda loop_class: after(loop_class, "close", self._loop_closed))
        atexit.register(self.watch.calls.drop_all)  # or an abandoned generator's open file would never be flushed
        if not IS_COMPILED:
            self.spawns.follow_wakes(self.watch.roster.woken)

    def _callback_failed(self, loop: object, context: Any) -> None:
        roster = self.watch.roster
        if roster.is_on and type(context) is dict and ("handle" in context or "protocol" in context):
            self.watch.fail(roster.lane().actor, None, context.get("exception"))

    def _loop_closed(self, *_: object) -> None:
        self.watch.calls.drop_generators_of_ended_tasks()

    def sweep_again_later(self, namespace: dict[str, Any]) -> None:
        """The caller is still running its old code, and will define more functions from it."""
        self._upgrader.expect_more(namespace, sys._getframe())
        self.spawns.on_root_task = self._task_starts

    def _task_starts(self, coroutine: Any) -> Any:
        coroutine, has_settled = self._upgrader.catch_up(coroutine, bool(self.collector.watchers))
        if has_settled:
            self.spawns.on_root_task = None
        return coroutine

    def reset(self) -> None:
        """What happened before now is never compared with what comes after."""
        self.watch.reset()
        self.stores.reset()

    def switch(self, reason: object, is_on: bool) -> None:
        """The detector is on while anyone has a reason for that."""
        if is_on:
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
        is_on, roster = bool(self._reasons), self.watch.roster
        if is_on and not roster.is_on:
            self._swapper.use(rewritten=True)
            self.reset()
        if self._ordering is not None:
            self._ordering.switch(is_on)
        was_on = roster.is_on
        roster.is_on = self.linker.switch.is_on = self.spawns.is_recording = is_on
        if was_on and not is_on:
            self.reset()


def _ordering(settings: Settings) -> tuple[bool, bool, int | None]:
    return settings.predict, settings.strict, settings.seed if settings.provoke else None
