"""The part of doubling that runs in the real pytest process: it notes calls, and holds the experiments at the end."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import pytest

from awaitsan import system
from awaitsan.finding import Finding
from awaitsan.integrations.twice import calls
from awaitsan.integrations.twice.bench import Bench, Invocation
from awaitsan.integrations.twice.campaign import Campaign, Subject, Tally
from awaitsan.integrations.twice.noting import Notes
from awaitsan.loading.foreign import Prepare
from awaitsan.loading.scope import is_test_code
from awaitsan.report.closing import as_printed, listed
from awaitsan.report.wording import plural
from awaitsan.runtime.process import Process
from awaitsan.runtime.session import Session

_SECONDS_BETWEEN_UPDATES = 5.0


def mark_test_code(process: Process, patterns: list[str]) -> None:
    def pass_for(path: str) -> Prepare | None:
        relative = process.builder.relative_path(path)
        return partial(_mark, relative, patterns) if is_test_code(relative) else None

    process.instrumenter.test_pass = pass_for
    process.instrumenter.test_salt = repr(patterns).encode()
    calls.hook_blocking_clients()


def _mark(path: str, patterns: list[str], tree: Any) -> None:
    from awaitsan.integrations.twice.marking import mark  # a warm start never needs it

    mark(tree, path, patterns)


class Doubling:
    def __init__(
        self,
        config: pytest.Config,
        session: Session,
        doubles_all: bool,
        on_found: Callable[[pytest.TestReport, Finding], None],
    ) -> None:
        self._config, self._session, self._doubles_all, self._on_found = config, session, doubles_all, on_found
        self._invocation = Invocation.of(config)
        self._notes: Notes | None = None
        self._subjects: dict[str, Subject] = {}
        self._reports: dict[str, pytest.TestReport] = {}
        self._seconds: dict[str, float] = {}
        self._shown_at = 0.0
        self.tally: Tally | None = None
        self.problem = ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        process = self._session.process
        if self._doubles_all:
            calls.director = self._notes = Notes(process.builder.relative_path)
            process.observe([self._notes])
        try:
            return (yield)
        finally:
            calls.director = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_marked = item.get_closest_marker("awaitsan_twice") is not None
        is_ignored = any(not mark.args for mark in item.iter_markers("awaitsan_ignore"))
        crossings = None if self._notes is None else self._notes.crossings
        if report.when == "call" and (crossings or is_marked) and not is_ignored:
            kinds = [kind for mark in item.iter_markers("awaitsan_ignore") for kind in mark.args]
            vars(report)["awaitsan_twice"] = [str(item.path), crossings, is_marked, list(map(str, kinds))]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup":
            self._seconds[report.nodeid] = report.duration
        elif report.passed and (noted := getattr(report, "awaitsan_twice", None)):
            seconds = report.duration + self._seconds.pop(report.nodeid, 0)
            self._subjects[report.nodeid] = Subject(report.nodeid, noted[0], seconds, noted[1], noted[2])
            self._reports[report.nodeid] = report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """After every real test, so that no doubled call's side effects can reach one."""
        result = yield
        if not hasattr(self._config, "workerinput") and not self._config.option.collectonly:
            self.tally = Tally() if self._doubles_all else None
            if self._subjects:
                self._hold_experiments()
        return result

    def _hold_experiments(self) -> None:
        session, option = self._session, self._config.option
        subjects, known = list(self._subjects.values()), set(session.baseline)
        campaign = Campaign(subjects, session.settings.root, known, getattr(option, "awaitsan_twice_limit", None))
        files = sorted({subject.file for subject in subjects})
        count = min(len(getattr(option, "tx", None) or [None]), len(subjects))
        self._show_progress(campaign, 0)
        with ExitStack() as stack:
            benches = [stack.enter_context(closing(Bench(self._config, self._invocation, files))) for _ in range(count)]
            threads = stack.enter_context(ThreadPoolExecutor(count))
            for stop in (campaign.stop, *[bench.give_up for bench in benches]):
                stack.callback(stop)
            list(threads.map(lambda bench: campaign.work(bench, partial(self._show_progress, campaign)), benches))
            self.problem = next((bench.last_words() or "it gave no reason" for bench in benches if bench.is_broken), "")
        self.tally = campaign.tally
        for test, finding in campaign.findings:
            report = self._reports[test]
            if finding.kind not in vars(report)["awaitsan_twice"][3]:
                self._on_found(report, finding)

    def _show_progress(self, campaign: Campaign, done: int) -> None:
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter is not None and (not done or system.monotonic() > self._shown_at + _SECONDS_BETWEEN_UPDATES):
            self._shown_at = system.monotonic()
            reporter.write("\n" * (not done))
            reporter.write_line(f"awaitsan: doubling calls; {done:,} of {plural(campaign.total, 'test')} done")

    def closing_lines(self) -> list[str]:
        tally, lines = self.tally, []
        if tally is None:
            return []
        if self.problem:
            lines.append(f"the tests could not be run again, apart: {self.problem}")
        if tally.shared_sessions:
            tests = plural(len(set(tally.shared_sessions)), "test")
            lines.append(
                f"{tests} cannot be doubled, as every call gets one database session: {tally.shared_sessions[0]}"
            )
        if tally.undecided:
            races = plural(len(tally.undecided), "race")
            heading = f"{races} seen but not confirmed, as the doubled call fails in turn too:"
            lines += listed(heading, sorted(tally.undecided.values()))
        line = f"{plural(tally.doubled, 'call')} doubled"
        line += ", as no call of a passing test crossed a window outside test code" * (not self._subjects)
        line += f"; {tally.not_repeatable:,} could not be made again" * bool(tally.not_repeatable)
        line += f"; {plural(tally.untried, 'test')} left untried" * bool(tally.untried)
        return as_printed([*lines, line])
