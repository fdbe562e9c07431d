"""How far each window in the source has been tried."""

from collections.abc import Callable, Mapping

from awaitsan.finding import REACHED, Record
from awaitsan.report.coverage import Coverage as Merged
from awaitsan.watching.sites import Function


class Coverage:
    def __init__(self, functions: Mapping[str, list[Function]], relative_path: Callable[[str], str]) -> None:
        self._functions, self._relative_path = functions, relative_path
        self.elsewhere: list[Record] = []  # summaries of processes that write no report of their own

    def functions_run(self) -> int:
        return sum(function.is_prepared for functions in list(self._functions.values()) for function in functions)

    def table(self, least: int = 0) -> dict[str, list[list[object]]]:
        table: dict[str, list[list[object]]] = {}
        for file, functions in list(self._functions.items()):
            for window in [window for function in functions for window in function.windows if window.reached >= least]:
                row = [window.plan.line, window.plan.function, window.plan.text, REACHED[window.reached]]
                table.setdefault(self._relative_path(file), []).append(row)
        return table

    def describe(self) -> Record:
        merged = Merged()
        for summary in ({"coverage": self.table()}, *self.elsewhere):
            merged.add(summary)
        table = {path: [[*window[1:], reached] for window, reached in rows] for path, rows in merged.by_file().items()}
        counts = merged.counts()
        return {
            "windows": dict(zip(("listed", "ran", "crossed", "overlapped"), counts, strict=True)),
            "coverage": table,
        }
