"""The run-time form of what the analysis found: functions, and the sites in them.

Both live in the constants of the rewritten code. A global or a built-in would show in the program's namespaces,
and be gone when finalizers run at exit.
"""

import marshal
from collections.abc import Callable
from itertools import islice
from types import CodeType, FrameType
from typing import Any

from awaitsan.analysis.facts import Point

Row = tuple[Any, ...]


class Function:
    __slots__ = (
        *("row", "file", "qualname", "holds_windows", "parameters", "wanted", "returned", "carried", "branched"),
        *("polled", "used", "handed", "wait_lines", "_packed_points", "_points", "_at_offset"),
    )

    def __init__(self, file: str, row: Row) -> None:
        self.file = file
        self.row = row
        self.qualname: str = row[0]
        self.holds_windows: bool = row[1]
        self.parameters: tuple[str, ...] = row[2]
        self.wanted, self.returned, self.carried, self.branched, self.polled, self.used, self.handed = row[3:10]
        self.wait_lines: tuple[tuple[int, tuple[int, int]], ...] = row[10]
        self._packed_points: bytes = row[11]  # most functions never need them
        self._points: list[Point] | None = None
        self._at_offset: dict[int, Point | None] = {}

    def __reduce__(self) -> tuple[Callable[..., "Function"], Row]:
        return Function, (self.file, self.row)

    def point_at(self, frame: FrameType) -> Point | None:
        """What the analysis knows about the call that this frame is in the middle of."""
        offset = frame.f_lasti
        try:
            return self._at_offset[offset]
        except KeyError:
            point = self._at_offset[offset] = self._find_point(frame.f_code, offset)
            return point

    def _find_point(self, code: CodeType, offset: int) -> Point | None:
        if self._points is None:
            self._points = [Point(*row) for row in marshal.loads(self._packed_points)]
        line, end_line, column, end_column = position_at(code, offset)
        # By where it ends: interpreters move the start of a method call that spans lines.
        ending_here = [
            point
            for point in self._points
            if point.span[2:] == (end_line, end_column) and point.span[:2] <= (line, column) and not point.header
        ]
        if ending_here:
            return max(ending_here, key=lambda point: point.span[:2])
        return next((point for point in self._points if point.header and point.span[0] == line), None)


def position_at(code: CodeType, offset: int) -> tuple[int, int, int, int]:
    line, end_line, column, end_column = next(islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4)
    return line or code.co_firstlineno, end_line or 0, column or 0, end_column or 0


def function_of(frame: FrameType) -> Function | None:
    constants = frame.f_code.co_consts
    if constants and type(last := constants[-1]) is Function:
        return last
    return None


class Site:
    """One place in the source where a probe stands. Its methods are the probes."""

    __slots__ = (
        *("function", "row", "label", "text", "line", "flags", "bit", "data", "guards", "waits", "keeps"),
        *("opens", "deep_stacks"),
    )

    def __init__(self, function: Function, row: Row) -> None:
        self.function = function
        self.row = row
        self.label: str = row[0]
        self.text: str = row[1]
        self.line: int = row[2]
        self.flags: int = row[3]
        self.bit: int = row[4]
        self.data: int = row[5]
        self.guards: int = row[6]
        self.waits: int = row[7]
        self.keeps: int = row[8]  # which operands the expression takes back from the operand stack
        self.opens = bool(row[4] & (function.wanted | function.returned | function.carried))
        self.deep_stacks = 8  # how many more stores may pay for a whole stack

    def __reduce__(self) -> tuple[Callable[..., "Site"], Row]:
        return type(self), (self.function, self.row)

    @property
    def statement(self) -> tuple[int, int, int]:
        """The first and last line of the statement, and a checksum of its text."""
        lines: tuple[int, int, int] = self.row[9]
        return lines
