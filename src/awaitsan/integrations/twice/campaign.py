"""Chooses which calls to double, and decides what each experiment showed."""

import linecache
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock

from awaitsan import system
from awaitsan.finding import Finding, Kind, Record
from awaitsan.integrations.twice.bench import Bench
from awaitsan.integrations.twice.noting import PAIR
from awaitsan.integrations.twice.outcomes import difference, difference_from_both
from awaitsan.loading.scope import is_test_code

TESTS_FOR_ONE_WINDOW = 3
_LEAST_SECONDS, _TIMES_THE_REAL_RUN = 2.0, 4  # before twins count as hung


@dataclass
class Subject:
    """A test that passed."""

    test: str
    file: str
    seconds: float = 0
    crossings: dict[str, str] | None = None  # None if the real run did not note them
    is_marked: bool = False


@dataclass
class Tally:
    doubled: int = 0
    not_repeatable: int = 0
    untried: int = 0
    shared_sessions: list[str] = field(default_factory=list)
    undecided: dict[str, str] = field(default_factory=dict)  # each race that could not be compared, with its test
    coverage: list[Record] = field(default_factory=list)


class Campaign:
    def __init__(self, subjects: list[Subject], root: str, known: Container[str], seconds: float | None) -> None:
        self.findings: list[tuple[str, Finding]] = []  # each with its test
        self.tally, self.total = Tally(), len(subjects)
        # Quick tests first: each window is tried in only a few.
        self._waiting = sorted(subjects, key=lambda subject: (not subject.is_marked, round(subject.seconds, 1)))[::-1]
        self._root, self._known = root, known
        self._deadline = float("inf") if seconds is None else system.monotonic() + seconds
        self._tries: Counter[str] = Counter()
        self._refunds: Counter[str] = Counter()
        self._decided: set[str] = set()  # findings that were compared with calls in turn
        self._echoes: set[str] = set()  # findings whose cause another has shown
        self._lock = Lock()

    def stop(self) -> None:
        self._deadline = 0

    def work(self, bench: Bench, on_progress: Callable[[int], None]) -> None:
        """Several threads may share the work, each with a bench of its own."""
        while subject := self._next():
            if system.monotonic() > self._deadline or bench.is_broken:
                is_untried = bool(subject.crossings is None or self._calls_of(subject))
                with self._lock:
                    self.tally.untried += is_untried
                continue
            if subject.crossings is None:
                noted = bench.ask({"test": subject.test, "seconds": _patience(subject)})
                subject.crossings = noted.get("crossings", {})
            for call, windows in self._calls_of(subject).items():
                if system.monotonic() < self._deadline:
                    self._try(bench, subject, call, windows)
            on_progress(self.total - len(self._waiting))

    def _next(self) -> Subject | None:
        with self._lock:
            return self._waiting.pop() if self._waiting else None

    def _calls_of(self, subject: Subject) -> dict[str, list[str]]:
        calls: dict[str, list[str]] = {}
        with self._lock:
            for window, call in (subject.crossings or {}).items():
                if subject.is_marked or self._tries[window] < TESTS_FOR_ONE_WINDOW:
                    self._tries[window] += TESTS_FOR_ONE_WINDOW if PAIR in call else 1
                    calls.setdefault(call, []).append(window)
        return calls

    def _try(self, bench: Bench, subject: Subject, call: str, windows: list[str]) -> None:
        order = {"test": subject.test, "call": call, "windows": windows, "seconds": _patience(subject)}
        at_once = bench.ask(order | {"at_once": True})
        with self._lock:
            self.tally.doubled += "results" in at_once
            self.tally.not_repeatable += "results" not in at_once
        self.tally.coverage += [{"coverage": at_once.get("coverage", {})}]
        findings = list(map(Finding.from_record, at_once.get("findings", ())))
        if any(finding.kind is Kind.SHARED_SESSION for finding in findings):
            self.tally.shared_sessions.append(subject.test)
            return
        findings = [finding for finding in findings if self._is_news(finding, subject)]
        if not findings or (PAIR in call and not at_once.get("errors", 1)):
            return
        in_turn = [
            bench.ask(order | {"at_once": False, "reversed": way}) for way in (False, True)[: 1 + (PAIR in call)]
        ]
        skips_a_guard = in_turn[0].get("is_second_refused") and not at_once.get("errors", 1) and PAIR not in call
        if all(outcome.get("errors", 1) for outcome in in_turn) and not skips_a_guard:
            self._leave_undecided(findings, subject, windows)  # such calls may not be meant to be made again
            return
        with self._lock:
            for finding in findings:
                self._decided.add(finding.fingerprint)
                self.tally.undecided.pop(finding.fingerprint, None)
        if at_once.get("files"):  # one with the time in it differs in every run
            again = bench.ask(order | {"at_once": False}).get("files", {})
            in_turn[0]["files"] = dict(again.items() & in_turn[0].get("files", {}).items())
        anyway = {record["fingerprint"] for outcome in in_turn for record in outcome.get("findings", ())}
        causes: set[str] = set()
        for finding in findings:
            site = f"{finding.then.path}:{finding.then.line}"
            outcomes = difference_from_both(at_once, in_turn) if PAIR in call else difference(at_once, in_turn[0], site)
            if outcomes is not None and _cause_of(finding) in causes:
                self._echoes.add(finding.fingerprint)
            elif outcomes is not None and finding.fingerprint not in anyway:
                causes.add(_cause_of(finding))
                described = "  beside  ".join(map(self._describe, call.split(PAIR)))
                proof = {"call": described, "at_once": outcomes[0], "in_turn": outcomes[1]}
                proof_of_test = {**proof, "suspended": at_once["suspended"], "test": subject.test}
                self._keep(replace(finding, _proof=proof_of_test), subject, windows)

    def _leave_undecided(self, findings: list[Finding], subject: Subject, windows: list[str]) -> None:
        """Other tests get to try in its stead."""
        with self._lock:
            for finding in findings:
                if finding.fingerprint not in self._decided:
                    place = f"{finding.then.path}:{finding.then.line}"
                    race = f"{finding.state} at {place} [{finding.kind}], in {subject.test}"
                    self.tally.undecided.setdefault(finding.fingerprint, race)
            for window in windows:
                self._refunds[window] += 1
                self._tries[window] -= self._refunds[window] <= TESTS_FOR_ONE_WINDOW

    def _keep(self, finding: Finding, subject: Subject, windows: list[str]) -> None:
        with self._lock:
            if self._is_news(finding, subject):  # another bench may have shown it since this one asked
                self.findings.append((subject.test, finding))
            self._tries.update({window: TESTS_FOR_ONE_WINDOW for window in windows if _is_of(finding, window)})

    def _is_news(self, finding: Finding, subject: Subject) -> bool:
        """A marked test fails for its race, whichever other test has shown that too."""
        is_in_product = not all(is_test_code(access.path) for access in (finding.first, finding.then) if access)
        is_echo = finding.fingerprint in self._echoes and not subject.is_marked
        is_shown = (
            is_echo
            or finding.fingerprint in self._known
            or any(
                finding.fingerprint == other.fingerprint and (test == subject.test or not subject.is_marked)
                for test, other in self.findings
            )
        )
        return is_in_product and not is_shown

    def _describe(self, call: str) -> str:
        path, line, _, _ = call.rsplit(":", 3)
        return f"{path}:{line}   {linecache.getline(str(Path(self._root, path)), int(line)).strip()[:200]}"


def _cause_of(finding: Finding) -> str:
    """Two calls that each take one object for their own get in each other's way in all of its fields."""
    is_scratch = finding.kind in (Kind.CLOBBERED_WRITE, Kind.FAILED_USE)
    return finding.state.partition(".")[0] if is_scratch else finding.state


def _patience(subject: Subject) -> float:
    return _LEAST_SECONDS + _TIMES_THE_REAL_RUN * subject.seconds


def _is_of(finding: Finding, window: str) -> bool:
    return any(window.endswith(f" {end.path}:{end.line}") for end in (finding.then, finding._assigned) if end)
