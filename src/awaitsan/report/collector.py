"""Counts one process's races, and passes each new one on, once."""

import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from awaitsan.backends.actors import tally
from awaitsan.detect.events import Race
from awaitsan.faults import fault
from awaitsan.report import build
from awaitsan.report.model import SCHEMA, Evidence, Finding, Record

_MOST_FINDINGS = 2000
_MOST_LEADS = 200
_SECONDS_BETWEEN_SUMMARIES = 2.0
_now, _monotonic = time.time, time.monotonic  # before a test freezes them


class RecordSink(Protocol):
    def append(self, record: Record) -> None: ...


class Collector:
    def __init__(self, root: str, describe_scope: Callable[[], Record]) -> None:
        self._builder = build.FindingBuilder(root)
        self._describe_scope = describe_scope
        self._reporting = threading.local()
        self.baseline: Mapping[str, str] = {}
        self.files: list[RecordSink] = []
        self.logs: list[RecordSink] = []  # unlike files, these get a summary only on schedule
        self.on_new: list[Callable[[Finding], None]] = []
        self.on_each: list[Callable[[Finding], None]] = []
        # While there is one, findings go there and nowhere else.
        self.watchers: list[list[Finding]] = []
        self.accepts: Callable[[Finding], bool] = lambda finding: True
        self.extras: Callable[[], Record] = dict
        self.watches = 0
        self.test: str | None = None
        self._known: dict[tuple[object, ...], Finding | None] = {}
        self.start_process()

    def start_process(self) -> None:
        """A forked child counts for itself."""
        self.findings: dict[str, Finding] = {}
        self._last_seen: dict[str, float] = {}
        self._leads: dict[str, Record] = {}
        self._origin = {"process": os.urandom(8).hex(), "pid": os.getpid(), "host": socket.gethostname()}
        self._summarised_at = _monotonic()
        self._known.clear()
        tally.crossed = tally.overlapped = 0

    def report(self, race: Race) -> None:
        if getattr(self._reporting, "is_busy", False):
            return  # a race in the application's own logging code, met while logging one
        self._reporting.is_busy = True
        try:
            finding = self._finding_for(race)
            if finding is None:
                return
            if self.watchers:
                for watched in self.watchers:
                    _add_to(watched, finding)
            elif self.accepts(finding):
                self._count(finding)
        except Exception as error:
            fault(error)
        finally:
            self._reporting.is_busy = False

    def _finding_for(self, race: Race) -> Finding | None:
        earlier = race.first or race.other
        assert earlier is not None
        calls = race.then.stack[1 : race.then_depth + 1], race.first.trail[:2] if race.first else ()
        key: tuple[object, ...]
        key = race.kind, earlier.site, race.then.site, race.is_predicted, *((id(c), o) for s in calls for c, o in s)
        # A race that repeats is described once, for each test and each `watch` block.
        key += (self.test, self.watches)
        if key in self._known:
            return self._known[key]
        if len(self._known) > _MOST_FINDINGS:
            self._known.clear()
        finding = self._known[key] = None if build.is_ignored(race) else self._builder.build(race)
        return finding

    def _count(self, finding: Finding) -> None:
        fingerprint = finding.fingerprint
        known = self.findings.get(fingerprint)
        if known is None and len(self.findings) >= _MOST_FINDINGS:
            return
        is_news = known is None or _is_better(finding, known)
        if known is None or is_news:
            known = self.findings[fingerprint] = replace(finding, count=1)
        elif known.evidence is finding.evidence:
            known.count += 1
        self._last_seen[fingerprint] = _now()
        if fingerprint not in self.baseline:
            for listener in self.on_each:
                listener(finding)
            if is_news:
                self._announce(known)
        if is_news or _monotonic() - self._summarised_at > _SECONDS_BETWEEN_SUMMARIES:
            self.write_summary(to_logs=False)

    def _announce(self, finding: Finding) -> None:
        record = finding.to_record() | self._stamp() | ({"test": self.test} if self.test else {})
        for sink in (*self.files, *self.logs):
            sink.append(record)
        for listener in self.on_new:
            listener(finding)

    def add_lead(self, race: Race) -> None:
        assert race.first is not None
        fingerprint = build.fingerprint(race)
        if fingerprint in self._leads or len(self._leads) >= _MOST_LEADS or self.watchers or build.is_ignored(race):
            return
        lead = self._builder.build(race)
        assert lead.first is not None
        self._leads[fingerprint] = {
            "fingerprint": fingerprint,
            "kind": race.kind,
            "state": lead.state,
            "first": f"{lead.first.path}:{lead.first.line}",
            "then": f"{lead.then.path}:{lead.then.line}",
            "call": race.first.function.qualname,
        }

    def _stamp(self) -> Record:
        return {"origin": self._origin, "time": _timestamp(_now())}

    def summary(self) -> Record:
        return {
            "schema": SCHEMA,
            "type": "summary",
            **self._describe_scope(),
            "counts": {fingerprint: finding.count for fingerprint, finding in list(self.findings.items())},
            "last_seen": {fingerprint: _timestamp(when) for fingerprint, when in list(self._last_seen.items())},
            "windows": {"crossed": tally.crossed, "overlapped": tally.overlapped},
            "exposed": [lead for name, lead in list(self._leads.items()) if name not in self.findings],
            **self.extras(),
            **self._stamp(),
        }

    def write_summary(self, to_logs: bool = True) -> None:
        self._summarised_at = _monotonic()
        if sinks := self.files + (self.logs if to_logs else []):
            summary = self.summary()
            for sink in sinks:
                sink.append(summary)


def _is_better(finding: Finding, known: Finding) -> bool:
    return finding.evidence is Evidence.OBSERVED and known.evidence is Evidence.PREDICTED


def _add_to(findings: list[Finding], finding: Finding) -> None:
    for index, known in enumerate(findings):
        if known.fingerprint == finding.fingerprint:
            if _is_better(finding, known):
                findings[index] = replace(finding, count=1)
            elif known.evidence is finding.evidence:
                known.count += 1
            return
    findings.append(replace(finding, count=1))


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"
