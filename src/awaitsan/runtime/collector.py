"""Counts one process's races, and passes each new one on, once."""

import socket
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from awaitsan import system
from awaitsan.faults import fault
from awaitsan.finding import SCHEMA, Evidence, Finding, Record
from awaitsan.loading.scope import is_test_code
from awaitsan.runtime import describe
from awaitsan.runtime.describe import FindingBuilder
from awaitsan.watching.race import Race

MOST_FINDINGS = 2000
_MOST_LEADS = 200
_SECONDS_BETWEEN_SUMMARIES = 2.0
_SUMMARIES_SLOW_DOWN_BY = 1.25  # so that a long run's report grows with its findings, and hardly with its time
_HOST = socket.gethostname()


class RecordSink(Protocol):
    def append(self, record: Record) -> None: ...


class Collector:
    def __init__(self, builder: FindingBuilder, describe_scope: Callable[[], Record]) -> None:
        self._builder = builder
        self._reporting = threading.local()
        self.baseline: Mapping[str, str] = {}
        self.files: list[RecordSink] = []
        self.logs: list[RecordSink] = []  # unlike files, these get a summary only on schedule
        self.on_new: list[Callable[[Finding], None]] = []
        self.on_each: list[Callable[[Finding], None]] = []
        # While there is one, findings go there and nowhere else.
        self.watchers: list[Callable[[Finding], None]] = []
        self.accepts: Callable[[Finding], bool] = lambda finding: True
        self.extras = [describe_scope]  # each gives more fields of the summary
        self.watches = 0
        self.test: str | None = None
        self._known: dict[tuple[object, ...], Finding | None] = {}
        self.start_process()

    def start_process(self) -> None:
        """A forked child counts for itself."""
        self.findings: dict[str, Finding] = {}
        self.left_out = 0  # occurrences of findings beyond the cap
        self._last_seen: dict[str, float] = {}
        self._leads: dict[str, Record] = {}
        self._origin = {"process": system.random_bytes(8).hex(), "pid": system.process_id(), "host": _HOST}
        self._next_summary, self._gap = system.monotonic(), _SECONDS_BETWEEN_SUMMARIES
        self._coverage_written: object = None
        self._known.clear()

    def report(self, race: Race) -> None:
        if getattr(self._reporting, "is_busy", False):
            return  # a race in the application's own logging code, met while logging one
        self._reporting.is_busy = True
        try:
            if finding := self._finding_for(race):
                self.add(finding)
        except Exception as error:
            fault(error)
        finally:
            self._reporting.is_busy = False

    def add(self, finding: Finding) -> None:
        if self.watchers:
            for watcher in list(self.watchers):
                watcher(finding)
        elif self.accepts(finding):
            self._count(finding)

    def _finding_for(self, race: Race) -> Finding | None:
        earlier = race.first or race.other
        assert earlier is not None
        places = describe.own_places(race)
        # A race that repeats is described once, for each test and each `watch` block.
        key = race.kind, earlier.site.function, earlier.site.plan.statement, race.is_predicted, *places
        key += (race.then.site.function, race.then.site.plan.statement, self.test, self.watches)
        key += tuple([(site.function, site.plan.statement) for site in (race.origin, *race.changes) if site])
        if key not in self._known:
            if len(self._known) > 2 * MOST_FINDINGS:
                self._known.clear()
            self._known[key] = None if describe.is_ignored(race) else self._builder.build(race)
        return self._known.get(key)

    def _count(self, finding: Finding) -> None:
        fingerprint = finding.fingerprint
        known = self.findings.get(fingerprint)
        is_news = known is None or _is_better(finding, known)
        is_shown = fingerprint not in self.baseline
        if known is None and is_shown and len(self.findings) >= MOST_FINDINGS + len(self.baseline):
            self.left_out += 1
            is_news = False
        else:
            if known is None or is_news:
                known = self.findings[fingerprint] = replace(finding, count=1)
            elif known.evidence is finding.evidence:
                known.count += 1
            self._last_seen[fingerprint] = system.now()
        for listener in self.on_each if is_shown else ():
            listener(finding)
        if is_news and is_shown:
            self._announce(self.findings[fingerprint])
        if system.monotonic() >= self._next_summary:
            self._next_summary, self._gap = system.monotonic() + self._gap, self._gap * _SUMMARIES_SLOW_DOWN_BY
            self.write_summary(to_logs=False)

    def _announce(self, finding: Finding) -> None:
        record = finding.to_record() | self._stamp() | ({"test": self.test} if self.test else {})
        for sink in (*self.files, *self.logs):
            sink.append(record)
        for listener in self.on_new:
            listener(finding)

    def add_lead(self, race: Race) -> None:
        assert race.first is not None
        holder, fingerprint = race.first.source.function, describe.fingerprint(race)
        if fingerprint in self._leads or len(self._leads) >= _MOST_LEADS or self.watchers or describe.is_ignored(race):
            return
        lead = self._builder.build(race)
        if lead.first is not None and not is_test_code(self._builder.relative_path(holder.module.path)):
            self._leads[fingerprint] = {
                "fingerprint": fingerprint,
                "kind": race.kind.value,
                "state": lead.state,
                "first": f"{lead.first.path}:{lead.first.line}",
                "then": f"{lead.then.path}:{lead.then.line}",
                "call": holder.plan.qualname,
            }

    def _stamp(self) -> Record:
        return {"origin": self._origin, "time": _timestamp(system.now())}

    def summary(self) -> Record:
        return {
            "schema": SCHEMA,
            "type": "summary",
            "counts": {fingerprint: finding.count for fingerprint, finding in list(self.findings.items())},
            "last_seen": {fingerprint: _timestamp(when) for fingerprint, when in list(self._last_seen.items())},
            "left_out": self.left_out,
            "exposed": [lead for name, lead in list(self._leads.items()) if name not in self.findings],
            **{name: value for extra in self.extras for name, value in extra().items()},
            **self._stamp(),
        }

    def write_summary(self, to_logs: bool = True, is_last: bool = False) -> None:
        if sinks := self.files + (self.logs if to_logs else []):
            summary = self.summary()
            if summary["windows"] == self._coverage_written and not is_last:
                del summary["coverage"]
            self._coverage_written = summary["windows"]
            for sink in sinks:
                sink.append(summary)


def _is_better(finding: Finding, known: Finding) -> bool:
    return finding.evidence is Evidence.OBSERVED and known.evidence is Evidence.PREDICTED


def add_to(findings: list[Finding], finding: Finding) -> None:
    for index, known in enumerate(findings):
        if known.fingerprint == finding.fingerprint:
            if _is_better(finding, known):
                findings[index] = replace(finding, count=1)
            elif known.evidence is finding.evidence:
                known.count += 1
            return
    findings.append(replace(finding, count=1))


def _timestamp(seconds: float) -> str:
    return "{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z".format(*system.utc(seconds)[:6], int(seconds % 1 * 1000))
