"""Tells what the analysis knows about the call that a frame is in the middle of."""

import marshal
from collections.abc import Sequence
from functools import reduce
from operator import or_
from types import CodeType

from awaitsan.analysis.facts import Point
from awaitsan.analysis.rows import Details
from awaitsan.backends.positions import Positions, line_at

results: dict[str, tuple[str, ...]] = {}  # by the name of a function, the names that its result is read from


class Points:
    """One function's details, unpacked."""

    __slots__ = (*Details._fields, "at_offset", "_by_end", "_positions")

    def __init__(self, packed: bytes) -> None:
        details = Details(*marshal.loads(packed))
        self.parameters, self.is_method, self.points, self.named, self.paired_below, self.wait_lines = details
        self.at_offset: dict[int, Point | None] = {}
        self._by_end: dict[object, list[Point]] = {}
        self._positions: Positions | None = None

    def at(self, code: CodeType, offset: int, line: int | None = None) -> Point | None:
        if offset not in self.at_offset:
            self.at_offset[offset] = self._find(code, offset, line or line_at(code, offset))
        return self.at_offset[offset]

    def passes_read_of(self, state: str, code: CodeType, offset: int) -> bool:
        """Whether a read of this name, here or in a getter, feeds or governs the call at this offset."""
        point = self.at(code, offset)
        if point is None:
            return False
        sources = reduce(or_, (*point.arguments, *(item for _, item in point.keywords)), point.guards)
        return bool(self.named.get(state, 0) & sources) or self.gets(state, sources)

    def gets(self, state: str, sources: int) -> bool:
        """Whether one of these sources is a call or property that returns what it read under this name."""
        names = {inner for name, bits in self.named.items() if bits & sources for inner in results.get(name, ())}
        return state in names or any(state in results.get(name, ()) for name in names)

    def _find(self, code: CodeType, offset: int, line: int) -> Point | None:
        if self._positions is None:
            self._by_end, self._positions = _by_end(self.points), Positions(code)
        line, end_line, column, end_column = self._positions.at(code, offset, line)
        ending_here = [p for p in self._by_end.get((end_line, end_column), []) if p.span[:2] <= (line, column or 0)]
        return max(ending_here or self._by_end.get(line, []), key=lambda point: point.span[:2], default=None)


def _by_end(rows: Sequence[tuple[object, ...]]) -> dict[object, list[Point]]:
    """Interpreters move the start of a method call that spans lines, but not its end."""
    found: dict[object, list[Point]] = {}
    for point in map(Point._make, rows):
        found.setdefault(point.span[0] if point.header else point.span[2:], []).append(point)
    return found
