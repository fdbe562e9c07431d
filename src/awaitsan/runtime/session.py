"""Sets the process up as the settings ask, and closes the run."""

import functools
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from awaitsan import late, system
from awaitsan.backends.patching import after
from awaitsan.errors import UsageError
from awaitsan.faults import error_target, tell, write_error
from awaitsan.finding import Finding, Record
from awaitsan.loading.scope import Scope
from awaitsan.report import baseline, text
from awaitsan.report.closing import Totals, closing_lines
from awaitsan.report.jsonl import RecordFile
from awaitsan.report.log import EventLog, bound_values
from awaitsan.runtime.bursts import HIGHEST_RATE_TO_SWAP, Sampler
from awaitsan.runtime.process import Process
from awaitsan.runtime.termination import Termination
from awaitsan.settings import Settings
from awaitsan.watching.native import IS_COMPILED

_SLOWER = "its compiled part is missing, so it finds the same and is several times slower"


def is_alone() -> bool:
    """Whether there is no session and no `watch` block."""
    return Session.active is None and not (Process.instance and Process.instance.collector.watchers)


class Session:
    active: "Session | None" = None

    def __init__(self, settings: Settings, scope: Scope, prints: bool = True, is_captured: bool = False) -> None:
        """Raises UsageError before it changes anything."""
        self.settings = settings
        self.is_production = settings.sample_rate is not None
        self.baseline = self._load_baseline()
        report = self._open_report()
        self.process = Process.covering(scope, settings.root, is_alone())
        self.collector = self.process.collector
        self._outer = Session.active
        self._files = [report] if report else []
        self.collector.baseline = self.baseline
        self.collector.files += self._files
        self._prints, self._is_captured = prints, is_captured
        self._error_stream, self._error_target = sys.stderr, error_target()
        self._unseen: list[Finding] = []  # printed while the program had standard error captured
        self._has_watched = not settings.only_in_debug
        self._is_closed = self._has_hooked_exit = False
        self._log: EventLog | None = None
        Session.active = self

    def _complain(self, message: str) -> None:
        """What only a test run needs, or a full disk, must not keep a service from starting."""
        if not self.is_production:
            raise UsageError(message) from None
        tell(message)

    def _load_baseline(self) -> dict[str, str]:
        try:
            return baseline.load(self.settings.baseline) if self.settings.baseline else {}
        except UsageError as error:
            self._complain(str(error))
            return {}

    def _open_report(self) -> RecordFile | None:
        if self.settings.report is None:
            return None
        report = RecordFile(self.settings.report)
        try:
            report.check()
        except OSError as error:
            self._complain(f"cannot write the report {report.path}: {error.strerror}")
        return report

    def start(self, caller: dict[str, Any] | None = None, doubles: bool = False) -> None:
        settings, process = self.settings, self.process
        process.set_modes(settings)
        if settings.context_keys:
            process.watch.context = functools.partial(bound_values, settings.context_keys)
        if settings.provoke:
            self.collector.extras.append(lambda: {"seed": self.settings.seed})
        if settings.only_in_debug:
            with late.importing():
                from awaitsan.runtime.debug_hook import DebugHook

            DebugHook(process, functools.partial(self._first_debug_loop, caller)).install()
            return
        rate = settings.sample_rate
        process.rewrite(
            switchable=rate not in (None, 1), swaps=bool(rate and rate <= HIGHEST_RATE_TO_SWAP), doubles=doubles
        )
        if caller is not None:
            process.sweep_again_later(caller)
        if rate is not None:
            self._log = EventLog(settings.root, self._is_captured)
            self.collector.logs.append(self._log)
            self._summarise_before_exit()
            Sampler(process, rate, settings.summary_interval).start()
            return
        if self._prints:
            self.collector.on_new.append(self.print_finding)
        # A server may be killed before it has anything to report. This shows that it was watched.
        process.spawns.on_next_task.append(self.collector.write_summary)
        process.switch(self, True)

    def _summarise_before_exit(self) -> None:
        """An exit handler may close the application's log, and a fork of `multiprocessing` runs none."""
        if not self._has_hooked_exit:
            self._has_hooked_exit = True
            after(threading, "_shutdown", self._before_exit_handlers)

    def _before_exit_handlers(self, _: object) -> None:
        if not self._is_closed and not (self._log and self._log.is_exiting):
            self.collector.write_summary()
        if self._log is not None:
            self._log.is_exiting = True

    def end_with(self, last_words: Callable[[], object]) -> None:
        """Also when SIGTERM kills the process, which runs no exit handler."""
        spawns, arm = self.process.spawns, Termination(last_words).arm
        spawns.soon(arm)
        system.at_fork(after_in_child=lambda: spawns.on_next_task.extend([arm, self._summarise_before_exit]))

    def _first_debug_loop(self, caller: dict[str, Any] | None) -> None:
        self._has_watched = True
        self.process.rewrite(switchable=True)
        if caller is not None:
            self.process.sweep_again_later(caller)

    def render(self, finding: Finding, colour: bool = False) -> str:
        notes = [f"Provoked with --seed {self.settings.seed}"] if self.settings.provoke else []
        return text.render(finding, colour, notes, self.settings.all_frames)

    def print_finding(self, finding: Finding) -> None:
        stream = sys.stderr if error_target() else self._error_stream  # a buffer in memory is the program's own
        if error_target(stream) != self._error_target:
            self._unseen.append(finding)
        write_error(self.render(finding, text.wants_colour(stream)) + "\n", stream)

    def close(self) -> None:
        if not self._is_closed and self._has_watched:
            self._is_closed = True
            self.collector.write_summary(is_last=True)

    def detach(self) -> None:
        """The process goes on without this session, as it does after `pytest.main`."""
        self.process.switch(self, False)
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
        lines = closing_lines(totals, settings.include, self.baseline, settings.seed if settings.provoke else None)
        return lines if IS_COMPILED else [f"awaitsan: {_SLOWER}", *lines]

    def print_closing(self, totals: Totals) -> None:
        unseen, self._unseen = self._unseen, []
        for finding in unseen if error_target() == self._error_target else ():
            self.print_finding(finding)
        write_error("".join(f"{line}\n" for line in self.closing_lines(totals)))
