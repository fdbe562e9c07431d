"""How far each window in the source was tried, over any number of processes."""

import json
from collections import Counter
from typing import NamedTuple

from awaitsan.finding import REACHED, Record
from awaitsan.report.text import printable
from awaitsan.report.wording import plural

UNTRIED = {"never": "never run", "ran": "never suspended", "suspended": "never contended"}


class Window(NamedTuple):
    path: str
    line: int
    function: str
    state: str


class Coverage:
    def __init__(self) -> None:
        self._levels: dict[Window, int] = {}

    def add(self, summary: Record) -> None:
        for path, rows in summary.get("coverage", {}).items():
            for line, function, state, reached, *_ in rows:
                window = Window(str(path), int(line), str(function), str(state))
                self._levels[window] = max(self._levels.get(window, 0), REACHED.index(reached))

    def by_file(self) -> dict[str, list[tuple[Window, str]]]:
        files: dict[str, list[tuple[Window, str]]] = {}
        for window, level in sorted(self._levels.items()):
            files.setdefault(window.path, []).append((window, REACHED[level]))
        return files

    def counts(self, path: str | None = None) -> list[int]:
        """How many windows there are, and how many of them ran, suspended and were contended."""
        levels = Counter(level for window, level in self._levels.items() if path in (None, window.path))
        return [sum(levels[level] for level in range(least, len(REACHED))) for least in range(len(REACHED))]

    def sentence(self) -> str:
        listed, ran, suspended, contended = self.counts()
        return f"of {plural(listed, 'window')}, {ran:,} ran, {suspended:,} suspended and {contended:,} contended"

    def as_json(self) -> str:
        rows = [
            {**window._asdict(), "reached": reached} for rows in self.by_file().values() for window, reached in rows
        ]
        return json.dumps(rows, indent=2) + "\n"

    def as_text(self) -> str:
        files = self.by_file()
        width = max(len(printable(path)) for path in ("Total", *files))
        lines = [f"{'File':{width}}  Windows      Ran  Suspended  Contended"]
        for path in (*files, None):
            name = printable(path or "Total")
            lines.append("{:{}}  {:7}  {:7}  {:9}  {:9}".format(name, width, *self.counts(path)))
        for path, rows in files.items():
            if untried := [(window, UNTRIED[reached]) for window, reached in rows if reached in UNTRIED]:
                lines += ["", printable(path)]
                lines += [printable(f"  {w.line:5}  {why:15}  {w.function}: {w.state}") for w, why in untried]
        return "\n".join(lines) + "\n"
