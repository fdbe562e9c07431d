"""`awaitsan report`."""

import json
import os
import sys
from time import monotonic
from typing import NamedTuple

from awaitsan.errors import FOUND, UsageError
from awaitsan.faults import tell, write_error
from awaitsan.report import baseline, sarif, text, wording
from awaitsan.report.merge import Merged, Merger
from awaitsan.report.reader import Source

_SECONDS_BETWEEN_UPDATES = 0.5


class _Progress:
    def __init__(self) -> None:
        self._is_shown = False
        self._lines = 0
        self._due = monotonic() + _SECONDS_BETWEEN_UPDATES if sys.stderr.isatty() else float("inf")

    def count_line(self) -> None:
        self._lines += 1
        if not self._lines % 1024 and monotonic() > self._due:
            self._is_shown, self._due = True, monotonic() + _SECONDS_BETWEEN_UPDATES
            write_error(f"\rawaitsan: {self._lines:,} lines read")

    def clear(self) -> None:
        if self._is_shown:
            write_error(f"\r{'':40}\r")


class Options(NamedTuple):
    format: str
    output: str | None
    check: bool
    baseline: str | None
    all_frames: bool


def report(paths: list[str], options: Options) -> int:
    output, known = options.output, baseline.load(options.baseline) if options.baseline else {}
    if not paths and sys.stdin.isatty():
        raise UsageError("give a file to read, or - for standard input")
    if output and os.path.exists(output) and any(os.path.exists(p) and os.path.samefile(p, output) for p in paths):
        raise UsageError(f"{output} is also an input, and writing there would destroy it")
    merger, progress = Merger(), _Progress()
    for path in paths or ["-"]:
        source = Source(path, progress.count_line)
        try:
            merger.read(source)
        finally:
            progress.clear()
        if damage := source.damage():
            tell(text.printable(damage))
    if not merger.seconds_watched:
        if options.check:
            raise UsageError("the input holds no record of awaitsan, so nothing was watched")
        tell("the input holds no record of awaitsan")
    findings = [item for item in merger.findings() if item.finding.fingerprint not in known]
    colour = output is None and text.wants_colour(sys.stdout)
    write_output(_render(merger, findings, options, colour), output)
    return FOUND if options.check and (findings or any(merger.left_out.values())) else 0


def _render(merger: Merger, findings: list[Merged], options: Options, colour: bool) -> str:
    form = options.format
    if form.startswith("coverage"):
        if not merger.coverage.by_file():
            tell("the input lists no window. A file from --report has them, and a log has no room for them")
        return merger.coverage.as_text() if form == "coverage" else merger.coverage.as_json()
    if form == "json":
        return json.dumps([item.to_record() for item in findings], indent=2) + "\n"
    if form == "sarif":
        return sarif.render(findings)
    if form == "baseline":
        if undescribed := merger.undescribed():
            tell(f"left out {wording.plural(undescribed, 'finding')} with a count and no record; run with no baseline")
        return baseline.render(item.finding for item in findings)
    overview = _overview(merger, len(findings))
    if form == "html":
        from awaitsan.report import page

        return page.render(findings, overview, merger.coverage)
    stories = (text.render(item.finding, colour, _notes(item), options.all_frames) for item in findings)
    return "".join(f"{story}\n" for story in stories) + f"awaitsan: {overview}\n"


def _notes(item: Merged) -> list[str]:
    seen = wording.sightings(item.finding.count, item.processes, item.first_seen, item.last_seen)
    return [seen, f"Occurred in {item.test}"] if item.test else [seen]


def _overview(merger: Merger, count: int) -> str:
    overview = f"{wording.plural(count, 'finding')} from {wording.plural(len(merger.seconds_watched), 'process')}"
    if watched := sum(merger.seconds_watched.values()):
        overview += f", which sampled {watched:,.2f} seconds in all"
    if known := len(merger.findings()) - count:
        overview += f"; {known:,} more in the baseline"
    if left_out := sum(merger.left_out.values()):
        overview += f"; {wording.left_out(left_out)}"
    if undescribed := merger.undescribed():
        overview += f"; {undescribed:,} more counted with no record, as those in a baseline are"
    return overview


def write_output(content: str, output: str | None) -> None:
    data = content.encode("utf-8", "replace")
    try:
        if output is None:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            with open(output, "wb") as file:
                file.write(data)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has seen enough
    except OSError as error:
        raise UsageError(f"cannot write {output or 'the output'}: {error.strerror}") from None
