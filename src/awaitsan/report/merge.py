"""Merges the records of any number of processes, by fingerprint."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from awaitsan.finding import Evidence, Finding, Record
from awaitsan.report.coverage import Coverage
from awaitsan.report.reader import Source


@dataclass
class Merged:
    finding: Finding
    processes: int
    first_seen: str | None
    last_seen: str | None
    test: str | None

    def to_record(self) -> Record:
        seen = {"processes": self.processes, "first_seen": self.first_seen, "last_seen": self.last_seen}
        return self.finding.to_record() | seen | ({"test": self.test} if self.test else {})


@dataclass
class _Tally:
    """Counts are cumulative within a process, so the largest is the latest, however often a line is read."""

    counts: dict[str, int] = field(default_factory=dict)
    first_seen: str | None = None
    last_seen: str | None = None
    finding: Finding | None = None
    test: str | None = None

    def add(self, process: str, count: int, when: object) -> None:
        self.counts[process] = max(self.counts.get(process, 0), count)
        if when := _in_utc(when):
            self.first_seen = min(self.first_seen or when, when)
            self.last_seen = max(self.last_seen or when, when)


class Merger:
    def __init__(self) -> None:
        self._tallies: dict[str, _Tally] = {}
        self.seconds_watched: dict[str, float] = {}  # with an entry for every process
        self.left_out: dict[str, int] = {}
        self.coverage = Coverage()

    def read(self, source: Source) -> None:
        for record in source.records():
            try:
                self._add(record, source.name)
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
                source.torn += 1

    def _add(self, record: Record, source_name: str) -> None:
        process = str((record.get("origin") or {}).get("process", source_name))
        if record["type"] == "summary":
            counts = {name: int(count) for name, count in record["counts"].items()}
            self.coverage.add(record)
            self.left_out[process] = max(self.left_out.get(process, 0), int(record.get("left_out", 0)))
            for fingerprint, count in counts.items():
                self._tally(fingerprint).add(process, count, (record.get("last_seen") or {}).get(fingerprint))
        else:
            finding = Finding.from_record(record)
            tally = self._tally(finding.fingerprint)
            tally.add(process, finding.count, record.get("time"))
            if tally.finding is None or _rank(finding) > _rank(tally.finding):
                tally.finding, tally.test = finding, str(record.get("test") or "") or None
        watched = float(record.get("seconds_watched", 0))
        self.seconds_watched[process] = max(self.seconds_watched.get(process, 0), watched)

    def _tally(self, fingerprint: str) -> _Tally:
        return self._tallies.get(fingerprint) or self._tallies.setdefault(fingerprint, _Tally())

    def findings(self) -> list[Merged]:
        """Most frequent first."""
        merged = [
            Merged(
                replace(item.finding, count=sum(item.counts.values())),
                len(item.counts),
                item.first_seen,
                item.last_seen,
                item.test,
            )
            for item in self._tallies.values()
            if item.finding is not None
        ]
        return sorted(merged, key=lambda item: (-item.finding.count, item.finding.fingerprint))

    def undescribed(self) -> int:
        """Findings that summaries count, and no record describes: those in a baseline, or in a rotated log."""
        return sum(item.finding is None for item in self._tallies.values())


def _in_utc(when: object) -> str:
    """An application's logger may have put its own time there, with an offset."""
    try:
        moment = datetime.fromisoformat(str(when))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return ""
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def _rank(finding: Finding) -> tuple[bool, bool]:
    return finding.evidence is Evidence.OBSERVED, finding.other is not None
