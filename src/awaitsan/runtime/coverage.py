"""How far each window in the source has been tried."""

from collections.abc import Callable, Mapping

from awaitsan.finding import REACHED, Record
from awaitsan.watch.sites import Function


class Coverage:
    def __init__(self, functions: Mapping[str, list[Function]], relative_path: Callable[[str], str]) -> None:
        self._functions, self._relative_path = functions, relative_path

    def has_run(self) -> bool:
        return any(function.is_prepared for functions in list(self._functions.values()) for function in functions)

    def describe(self) -> Record:
        table: dict[str, list[list[object]]] = {}
        counts = [0] * len(REACHED)
        for file, functions in list(self._functions.items()):
            for window in [window for function in functions for window in function.windows]:
                row = [window.plan.line, window.plan.function, window.plan.text, REACHED[window.reached]]
                table.setdefault(self._relative_path(file), []).append(row)
                counts[window.reached] += 1
        at_least = [sum(counts[level:]) for level in range(len(REACHED))]
        return {
            "windows": dict(zip(("listed", "ran", "crossed", "overlapped"), at_least, strict=True)),
            "coverage": table,
        }
