"""The run-time form of what the analysis found: functions, and the sites in them.

Both live in the constants of the rewritten code. A global or a built-in would show in the program's namespaces,
and be gone when finalizers run at exit.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from types import CodeType, FrameType
from typing import Any

from awaitsan.analysis.facts import Point
from awaitsan.analysis.flags import BLIND, PAIRED
from awaitsan.analysis.rows import FunctionRow, SiteRow
from awaitsan.analysis.syntax import state_name
from awaitsan.detect.habits import Habits
from awaitsan.detect.points import Points, results

NO_PROBE: Callable[[], object] = bool  # about the cheapest thing to call
_NO_SITES: list[Any] = []  # only a function that can suspend lists its sites
_line_of = attrgetter("line")
_state_name = lru_cache(maxsize=4096)(state_name)


class Function:
    __slots__ = (
        *FunctionRow._fields,
        "file",
        "original",
        "frames",
        "leave",
        "sites",
        "gates",
        "stretches",
        "_points",
        "_gate_of",
    )

    def __init__(self, file: str, row: FunctionRow) -> None:
        self.file = file
        (
            self.qualname,
            self.holds_windows,
            self.wanted,
            self.returned,
            self.carried,
            self.branched,
            self.polled,
            self.used,
            self.handed,
            self.measured,
            self.repeated,
            self.results,
            self.packed_details,
        ) = row
        self.original: CodeType | None = None  # to run between bursts
        self.frames: dict[int, dict[int, list[Any]]] = {}  # for each running call, its windows by source
        self.leave: Callable[[], object] = NO_PROBE
        self._points: Points | None = None
        self.sites: list[Site] = [] if self.holds_windows else _NO_SITES
        self.gates: list[Any] = [] if self.holds_windows else _NO_SITES
        self.stretches: list[Any] = [] if self.holds_windows else _NO_SITES
        self._gate_of: dict[int, Any] | None = None
        if self.results:
            name = self.qualname.rpartition(".")[2]
            results[name] = tuple({*results[name], *self.results}) if name in results else self.results

    def __reduce__(self) -> tuple[Callable[..., "Function"], tuple[object, ...]]:
        return Function, (self.file, attrgetter(*FunctionRow._fields)(self))

    @property
    def points(self) -> Points:
        if self._points is None:
            self._points = Points(self.packed_details)
        return self._points

    def point_at(self, frame: FrameType) -> Point | None:
        points = self._points or self.points
        if frame.f_lasti in points.at_offset:
            return points.at_offset[frame.f_lasti]
        return points.at(frame.f_code, frame.f_lasti, frame.f_lineno)

    def sites_in(self, first_line: int, last_line: int) -> list["Site"]:
        sites = self.sites
        sites.sort(key=_line_of)
        return sites[bisect_left(sites, first_line, key=_line_of) : bisect_right(sites, last_line, key=_line_of)]

    def gate_of(self, bit: int) -> Any:
        """The gate of the statement that a source is in."""
        known = self._gate_of = self._gate_of or {}
        if bit not in known:
            known[bit] = next((gate for gate in self.gates if gate.bit & bit), None)
        return known[bit]


def function_in(code: CodeType) -> Function | None:
    constants = code.co_consts
    return last if constants and type(last := constants[-1]) is Function else None


def function_of(frame: FrameType) -> Function | None:
    return function_in(frame.f_code)


class Site(Habits):
    """One place in the source where a probe stands. Its methods are the probes."""

    __slots__ = (*SiteRow._fields, "function", "opens")

    def __init__(self, function: Function, row: SiteRow) -> None:
        self.function = function
        (
            self.label,
            self.text,
            self.line,
            self.flags,
            self.bit,
            self.data,
            self.guards,
            self.waits,
            self.statement,
            self.keeps,
            self.keywords,
        ) = row
        self.opens = bool(self.bit & (function.wanted | function.returned | function.carried))
        Habits.__init__(self, bool(self.flags & (PAIRED | BLIND)))
        if function.holds_windows:
            function.sites.append(self)

    def __reduce__(self) -> tuple[Callable[..., "Site"], tuple[object, ...]]:
        return type(self), (self.function, attrgetter(*SiteRow._fields)(self))

    @property
    def state_name(self) -> str:
        return _state_name(self.text)
