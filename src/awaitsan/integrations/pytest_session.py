"""Ties findings to the tests in which they occur."""

import json
import os
from collections.abc import Generator, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.junitxml import xml_key

from awaitsan import system
from awaitsan.errors import UsageError
from awaitsan.finding import Evidence, Finding, Record
from awaitsan.integrations.twice.laboratory import VARIABLE as LABORATORY
from awaitsan.integrations.twice.laboratory import Laboratory
from awaitsan.integrations.twice.plugin import Doubling, mark_test_code
from awaitsan.loading.scope import Scope
from awaitsan.report import text
from awaitsan.report.closing import as_printed, listed
from awaitsan.report.wording import plural
from awaitsan.runtime.session import Session
from awaitsan.settings import resolve

_OUTSIDE = "outside any test"
_PREDICTED = "awaitsan: predicted"
_MOST_TESTS_NAMED = 5


class PytestSession:
    def __init__(self, config: pytest.Config, flags: Mapping[str, object], warns: bool, doubles: bool) -> None:
        self._config = config
        self._process_id = system.process_id()
        self._item: pytest.Item | None = None
        self._is_calling = False  # then a report is about a subtest
        self._pending: dict[str, Finding] = {}  # found since the last report on a test
        self._of_item: dict[str, str] = {}  # what this test has shown, in any of its tries
        self._printed: dict[str, str] = {}  # the failed test whose report has each finding in full
        # The rest is plain data, because under xdist it has to travel.
        self._shown: dict[str, str] = {}
        self._owners: dict[str, list[str]] = {}
        self._worker_summaries: list[Record] = []
        self._proved: set[str] = set()
        self._withdrawn: set[str] = set()
        self._forgotten = 0  # up to the latest report on a test
        self._forgetful: dict[str, None] = {}  # the tests in which that grew
        self._junit_entries: dict[str, object] = {}  # of the tests that may be doubled
        try:
            settings = resolve(flags, folder=str(config.rootpath), flag_prefix="--awaitsan-")
            # Meant for the deployed service. A test run watches all the time, unless a flag says otherwise.
            rate = settings.sample_rate if flags["sample_rate"] is not None else None
            settings = replace(settings, only_in_debug=False, sample_rate=rate)
            laboratory = os.environ.pop(LABORATORY, None)
            if laboratory is not None:
                settings = replace(settings, report=None, sample_rate=None, predict=False, provoke=False, strict=False)
            folders = [os.getcwd(), str(config.rootpath)]
            self._session = Session(settings, Scope(folders, settings.include, settings.exclude), prints=False)
        except UsageError as error:
            raise pytest.UsageError(f"awaitsan: {error}") from None
        self._fails = not (warns or settings.exit_zero or self._session.is_production)
        collector = self._session.collector
        collector.on_each.append(self._found)
        collector.accepts = self._is_counted
        self._doubling: Doubling | None = None
        if doubles and rate is not None:
            raise pytest.UsageError("awaitsan: --awaitsan-twice cannot be combined with --awaitsan-sample-rate")
        if doubles or laboratory is not None:
            mark_test_code(self._session.process, config.getini("python_functions"))
        if laboratory is not None:
            config.pluginmanager.register(Laboratory(self._session.process, json.loads(Path(laboratory).read_bytes())))
        elif rate is None:
            self._doubling = Doubling(config, self._session, doubles, self._found_by_doubling)
            config.pluginmanager.register(self._doubling)
        if rate != 0:
            self._session.start(doubles=doubles or laboratory is not None)

    def _found_by_doubling(self, passed: pytest.TestReport, finding: Finding) -> None:
        """The test has been reported as passed already, so that report is taken back."""
        collector = self._session.collector
        if self._owners.get(finding.fingerprint) and finding.fingerprint not in self._proved:
            return  # a real run has shown it
        self._proved.add(finding.fingerprint)
        collector.test = passed.nodeid
        collector.add(finding)
        collector.test, shown = None, self._take_pending()
        if not self._fails or passed.nodeid in self._withdrawn:
            self._note(shown, passed.nodeid)
            return
        self._withdrawn.add(passed.nodeid)
        _withdraw(self._config, passed, self._junit_entries.get(passed.nodeid))
        failed = copy(passed)
        vars(failed).update(outcome="failed", longrepr="\n".join(shown.values()), awaitsan=shown, awaitsan_twice=None)
        self._config.hook.pytest_runtest_logreport(report=failed)

    def _is_counted(self, finding: Finding) -> bool:
        marks = self._item.iter_markers("awaitsan_ignore") if self._item is not None else ()
        return not any(not mark.args or finding.kind in mark.args for mark in marks)

    def _found(self, finding: Finding) -> None:
        known = self._pending.get(finding.fingerprint)
        if known is None or (known.evidence is Evidence.PREDICTED and finding.evidence is Evidence.OBSERVED):
            self._pending[finding.fingerprint] = finding

    def _take_pending(self) -> dict[str, str]:
        pending, self._pending = self._pending, {}
        return {name: self._session.render(finding) for name, finding in pending.items()}

    def _note(self, shown: Mapping[str, str], owner: str) -> None:
        for fingerprint, rendered in shown.items():
            if self._shown.get(fingerprint, _PREDICTED).startswith(_PREDICTED):
                self._shown[fingerprint] = rendered
            owners = self._owners.setdefault(fingerprint, [])
            if owners[-1:] != [owner]:
                owners.append(owner)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["awaitsan_seed"] = self._session.settings.seed

    def pytest_sessionstart(self) -> None:
        seed = getattr(self._config, "workerinput", {}).get("awaitsan_seed")
        if seed is not None:
            self._session.settings = replace(self._session.settings, seed=seed)
            self._session.process.set_modes(self._session.settings)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._note(self._take_pending(), _OUTSIDE)
        self._session.process.reset()
        self._of_item = {}
        self._item, self._session.collector.test = item, item.nodeid
        try:
            return (yield)
        finally:
            self._item = self._session.collector.test = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        self._is_calling = True
        try:
            return (yield)
        finally:
            self._is_calling = False

    # First, so that it has the last word on the report: an xfail mark must not swallow a race.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        earlier, self._forgotten = self._forgotten, self._session.process.watch.locations.forgotten
        if self._forgotten > earlier:
            vars(report)["awaitsan_forgot"] = True
        if report.when == "setup" and report.passed:
            return report  # a race in a fixture fails the test, after letting it run
        shown = self._take_pending()
        self._of_item |= shown
        if report.when != "teardown" and not self._is_calling:
            shown = dict(self._of_item)  # a rerun that happens to pass must not hide it
        if report.when == "teardown" and system.process_id() != self._process_id:
            # As under `--forked`, which ends this process with no word.
            self._session.collector.write_summary()
            vars(report)["awaitsan_summary"] = self._session.collector.summary()
        if not shown:
            return report
        vars(report)["awaitsan"] = shown
        story = "\n".join(shown.values())
        if not self._fails:
            report.sections.append((f"Captured stderr {report.when}", story))
        elif report.failed and hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("awaitsan", story)  # type: ignore[union-attr]
        else:
            is_xpass = str(report.longrepr).startswith("[XPASS")
            report.longrepr = f"{report.longrepr}\n\n{story}" if report.failed and not is_xpass else story
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        shown = getattr(report, "awaitsan", {})
        self._note(shown, report.nodeid)
        if hasattr(self._config, "workeroutput"):
            return
        if getattr(report, "awaitsan_twice", None) and (junit := _junit_of(self._config)):
            self._junit_entries[report.nodeid] = junit.node_reporter(report)
        if getattr(report, "awaitsan_forgot", False):
            self._forgetful[report.nodeid] = None
        if summary := vars(report).pop("awaitsan_summary", None):
            self._worker_summaries.append(summary)
        for fingerprint, story in shown.items() if self._fails and report.failed else ():
            if owner := self._printed.get(fingerprint):
                _replace_in(report, story, f"{story.splitlines()[0]}: shown in full for {text.printable(owner)}\n")
            self._printed.setdefault(fingerprint, report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if output := getattr(node, "workeroutput", {}).get("awaitsan"):
            self._worker_summaries.append(output["summary"])
            self._note(output["unowned"], _OUTSIDE)

    def _unowned(self) -> dict[str, str]:
        return {name: self._shown[name] for name, owners in self._owners.items() if _OUTSIDE in owners}

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._note(self._take_pending(), _OUTSIDE)
        if self._doubling is not None and self._doubling.tally is not None:
            self._session.process.coverage.elsewhere += self._doubling.tally.coverage
        self._session.close()
        if hasattr(self._config, "workeroutput"):
            summary = self._session.collector.summary()
            self._config.workeroutput["awaitsan"] = {"summary": summary, "unowned": self._unowned()}
        elif self._fails and self._owners and session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for report in terminalreporter.stats.get("failed", ()):
            # It has been shown by now. In CI, the short summary would repeat all of it.
            if getattr(report, "awaitsan", None) and isinstance(report.longrepr, str):
                report.longrepr = report.longrepr.partition("\n")[0]
        terminalreporter.section("awaitsan")
        for fingerprint, owners in self._owners.items():
            # A failed test has shown its finding already.
            is_new = fingerprint not in self._printed
            terminalreporter.line(
                self._shown[fingerprint].rstrip() if is_new else self._shown[fingerprint].split("\n")[0]
            )
            for owner in owners[:_MOST_TESTS_NAMED]:
                terminalreporter.line(f"  occurred {owner if owner == _OUTSIDE else 'in ' + text.printable(owner)}")
            if len(owners) > _MOST_TESTS_NAMED:
                terminalreporter.line(f"  and in {plural(len(owners) - _MOST_TESTS_NAMED, 'more test')}")
            terminalreporter.line("")
        remarks = as_printed(listed("old accesses had to be forgotten in:", list(self._forgetful)))
        remarks += [] if self._doubling is None else self._doubling.closing_lines()
        for line in (*remarks, *self._session.closing_lines(self._session.totals(self._worker_summaries))):
            terminalreporter.line(line)

    def pytest_unconfigure(self) -> None:
        self._session.detach()
        self._session.collector.on_each.remove(self._found)


def _withdraw(config: pytest.Config, passed: pytest.TestReport, junit_entry: object) -> None:
    statistics = getattr(config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
    if others := [report for report in statistics.pop("passed", ()) if report is not passed]:
        statistics["passed"] = others
    if junit_entry is not None:
        junit = _junit_of(config)
        junit.node_reporters_ordered.remove(junit_entry)
        junit.stats["passed"] -= 1


def _junit_of(config: pytest.Config) -> Any:
    """The plugin of `--junitxml`, or None."""
    return config.stash.get(xml_key, None)


def _replace_in(report: pytest.TestReport, old: str, new: str) -> None:
    if isinstance(report.longrepr, str):
        report.longrepr = report.longrepr.replace(old, new)
    elif sections := getattr(report.longrepr, "sections", None):
        sections[:] = [(name, content.replace(old, new), *rest) for name, content, *rest in sections]
