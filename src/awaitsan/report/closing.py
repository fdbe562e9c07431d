"""What a run says at its end: how much it found, and how much its silence proves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from awaitsan.finding import Record
from awaitsan.report.coverage import Coverage
from awaitsan.report.text import printable
from awaitsan.report.wording import left_out, plural

_MOST_LISTED = 10


@dataclass
class Totals:
    """The summaries of every process of one run, added up."""

    modules: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)
    matched: set[str] = field(default_factory=set)
    counts: dict[str, int] = field(default_factory=dict)
    exposed: dict[str, Record] = field(default_factory=dict)
    coverage: Coverage = field(default_factory=Coverage)
    forgotten: int = 0
    left_out: int = 0

    @classmethod
    def of(cls, summaries: Iterable[Record]) -> "Totals":
        totals = cls()
        for summary in summaries:
            totals.modules.update(summary["modules"])
            totals.skipped.update(summary["skipped"])
            totals.matched.update(summary["matched"])
            totals.exposed.update({lead["fingerprint"]: lead for lead in summary["exposed"]})
            totals.coverage.add(summary)
            totals.forgotten += summary["forgotten"]
            totals.left_out += summary["left_out"]
            for fingerprint, count in summary["counts"].items():
                totals.counts[fingerprint] = totals.counts.get(fingerprint, 0) + count
        return totals

    def new_findings(self, baseline: Mapping[str, str]) -> int:
        return len(self.counts.keys() - baseline.keys())


def closing_lines(totals: Totals, include: Iterable[str], baseline: Mapping[str, str], seed: int | None) -> list[str]:
    lines = [f"{name} ran unwatched: {why}" for name, why in sorted(totals.skipped.items())]
    lines += [f"include {name!r} matched no module that was imported" for name in include if name not in totals.matched]
    lines += listed(
        "baseline entries that did not occur in this run:",
        [f"{fingerprint} {text}" for fingerprint, text in baseline.items() if fingerprint not in totals.counts],
    )
    lines += listed(
        "exposed windows. These are leads, and fail nothing; pytest --awaitsan-twice tries them:",
        [_lead(lead) for fingerprint, lead in totals.exposed.items() if fingerprint not in totals.counts],
    )
    if seed is not None:
        lines.append(f"provoked with --seed {seed}")
    new = totals.new_findings(baseline)
    found = plural(new, "finding") if new else "no findings"
    if len(totals.counts) > new:
        found += f" ({len(totals.counts) - new} more in the baseline)"
    if totals.left_out:
        found += f", and {left_out(totals.left_out)}"
    last = f"{found}; {plural(len(totals.modules), 'module')} watched; {totals.coverage.sentence()}"
    if not totals.coverage.counts()[-1] and not totals.counts:
        last += ", so this run proves little"
    if totals.forgotten:
        last += f"; {plural(totals.forgotten, 'old access')} had to be forgotten, so a race on one could be missed"
    return as_printed([*lines, last])


def as_printed(lines: list[str]) -> list[str]:
    return [printable(line if line.startswith(" ") else f"awaitsan: {line}") for line in lines]


def _lead(lead: Record) -> str:
    return (
        f"{lead['state']}, from {lead['first']} to {lead['then']} [{lead['kind']}]: run {lead['call']}() twice at once"
    )


def listed(heading: str, items: list[str]) -> list[str]:
    more = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return [heading, *(f"  {item}" for item in items[:_MOST_LISTED] + more)] if items else []
