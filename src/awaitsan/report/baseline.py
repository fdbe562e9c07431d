"""Baselines: the findings that a project already knows of."""

import re
from collections.abc import Iterable

from awaitsan.errors import UsageError
from awaitsan.faults import tell
from awaitsan.finding import Finding, Frame
from awaitsan.report.reader import Source
from awaitsan.report.text import printable
from awaitsan.report.wording import functions_of

HEADER = "# awaitsan baseline 1. Only the fingerprint at the end of each line is compared.\n"
_ENTRY = re.compile(r"(?:(.*)\s)?([0-9a-f]{16})(?:\s+#.*)?")
_VERSION = re.compile(r"# awaitsan baseline (\d+)")
_IN_JSON_ARRAY = re.compile(r'"fingerprint": "([0-9a-f]{16})"')


def describe(finding: Finding) -> str:
    """With no line number, so that an edit elsewhere in the file leaves the baseline as it is."""
    place = _to_be_fixed(finding)
    return printable(f"{place.path} {place.function} {finding.kind} {finding.state}")


def _to_be_fixed(finding: Finding) -> Frame:
    """Every race in a store may end in one helper. So it is the function that changed the row, or has both accesses."""
    if finding.store is None or finding.first is None:
        return finding.then
    reading = functions_of(finding.first)
    both = (frame for frame in (finding.then, *finding.then.stack) if (frame.file, frame.function) in reading)
    return finding._assigned or next(both, finding.then)


def render(findings: Iterable[Finding]) -> str:
    return HEADER + "".join(sorted(f"{describe(finding)} {finding.fingerprint}\n" for finding in findings))


def load(path: str) -> dict[str, str]:
    """What is known of each fingerprint in a baseline, a report or a log."""
    source = Source(path)
    known: dict[str, str] = {}
    unread: list[int] = []
    has_records = False
    for number, line in enumerate(map(str.strip, source.lines()), 1):
        if (version := _VERSION.match(line)) and int(version[1]) > 1:
            raise UsageError(f"{path} is a baseline of version {version[1]}, and this awaitsan reads 1: upgrade it")
        if not line or line.startswith("#"):
            continue
        if records := source.parse(line):
            has_records = True
            for record in records:
                counts = record.get("counts")
                known |= {name: "" for name in (counts if isinstance(counts, dict) else ()) if name not in known}
                if isinstance(record.get("fingerprint"), str):
                    known[record["fingerprint"]] = f"{record.get('kind')} {record.get('state')}"
        elif entry := _ENTRY.fullmatch(line):
            known[entry[2]] = (entry[1] or "").strip()
        elif entry := _IN_JSON_ARRAY.match(line):
            has_records, known[entry[1]] = True, ""
        elif line != "[]":
            unread = unread or [number]
    if unread and not has_records:
        raise UsageError(f"{path}, line {unread[0]}: neither a baseline entry nor a record of awaitsan")
    if has_records and source.torn and (damage := source.damage()) and any(known.values()):
        tell(damage)
    return known
