"""Sets the engine up as the settings ask, and closes the run."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

from awaitsan.backends.spawns import spawns
from awaitsan.detect.live import live
from awaitsan.engine import Engine
from awaitsan.errors import UsageError
from awaitsan.faults import error_target, tell, write_error
from awaitsan.instrument.scope import Scope
from awaitsan.report import baseline, text
from awaitsan.report.closing import Totals, closing_lines
from awaitsan.report.jsonl import RecordFile
from awaitsan.report.model import Finding, Record
from awaitsan.settings import Settings


class Session:
    active: "Session | None" = None

    def __init__(self, settings: Settings, scope: Scope, prints: bool = True) -> None:
        """Raises UsageError before it changes anything."""
        self.settings = settings
        self.is_production = settings.sample_rate is not None
        self.baseline = baseline.load(settings.baseline) if settings.baseline else {}
        report = self._open_report()
        self.engine = Engine.covering(scope, settings.root)
        self.collector = self.engine.collector
        self._outer = Session.active
        self._files = [report] if report else []
        self.collector.baseline = self.baseline
        self.collector.files += self._files
        self._prints = prints
        self._error_target = error_target()
        self._unseen: list[Finding] = []  # printed while the program had standard error captured
        self._has_watched = not settings.only_in_debug
        self._is_closed = False
        Session.active = self

    def _open_report(self) -> RecordFile | None:
        if self.settings.report is None:
            return None
        report = RecordFile(self.settings.report)
        try:
            report.check()
        except OSError as error:
            message = f"cannot write the report {report.path}: {error.strerror}"
            if not self.is_production:
                raise UsageError(message) from None
            tell(message)  # a full or read-only disk must not keep a service from starting
        return report

    def start(self, caller: dict[str, Any] | None = None) -> None:
        settings, engine = self.settings, self.engine
        engine.set_modes(settings)
        if settings.context_keys:
            from awaitsan.report.log import bound_values

            live.context = functools.partial(bound_values, settings.context_keys)
        if settings.provoke:
            extras = self.collector.extras
            self.collector.extras = lambda: extras() | {"seed": settings.seed}
        if settings.only_in_debug:
            from awaitsan.integrations.debug_hook import DebugHook

            DebugHook(engine, functools.partial(self._first_debug_loop, caller)).install()
            return
        engine.rewrite(switchable=settings.sample_rate not in (None, 1))
        if caller is not None:
            engine.sweep_again_later(caller)
        if settings.sample_rate is not None:
            from awaitsan.integrations.sampler import Sampler
            from awaitsan.report.log import EventLog

            self.collector.logs.append(EventLog(settings.root))
            Sampler(engine, settings.sample_rate, settings.summary_interval).start()
            return
        if self._prints:
            self.collector.on_new.append(self.print_finding)
        # A server may be killed before it has anything to report. This shows that it was watched.
        spawns.on_next_task.append(self.collector.write_summary)
        engine.switch(self, True)

    def _first_debug_loop(self, caller: dict[str, Any] | None) -> None:
        self._has_watched = True
        self.engine.rewrite(switchable=True)
        if caller is not None:
            self.engine.sweep_again_later(caller)

    def print_finding(self, finding: Finding) -> None:
        if error_target() != self._error_target:
            self._unseen.append(finding)
        write_error(text.render(finding, text.wants_colour(sys.stderr), self.notes()) + "\n")

    def notes(self) -> list[str]:
        return [f"Provoked with --seed {self.settings.seed}"] if self.settings.provoke else []

    def close(self) -> None:
        if not self._is_closed and self._has_watched:
            self.collector.write_summary()
        self._is_closed = True

    def detach(self) -> None:
        """The process goes on without this session, as it does after `pytest.main`."""
        self.engine.switch(self, False)
        self.collector.files = [file for file in self.collector.files if file not in self._files]
        self.collector.accepts = lambda finding: True
        Session.active = self._outer
        if self._outer is None:
            self.collector.start_process()
        else:
            self.collector.baseline = self._outer.baseline

    def totals(self, others: Iterable[Record] = ()) -> Totals:
        return Totals.of([self.collector.summary(), *others])

    def closing_lines(self, totals: Totals) -> list[str]:
        if self.is_production or not self._has_watched:
            return []
        settings = self.settings
        return closing_lines(totals, settings.include, self.baseline, settings.seed if settings.provoke else None)

    def print_closing(self, totals: Totals) -> None:
        unseen, self._unseen = self._unseen, []
        for finding in unseen if error_target() == self._error_target else ():
            self.print_finding(finding)
        write_error("".join(f"{line}\n" for line in self.closing_lines(totals)))
