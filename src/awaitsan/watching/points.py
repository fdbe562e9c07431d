"""Leads from running code back to its source: the text of a line, and the call at an instruction."""

import re
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from zlib import crc32, decompress

from awaitsan.backends.positions import Position, Positions
from awaitsan.plan import Point, Statement

_NOT_CODE = re.compile(rb"#[^\n]*|\\\n")


class Module:
    __slots__ = ("path", "_packed_source")

    def __init__(self, path: str, packed_source: bytes) -> None:
        self.path = path
        self._packed_source = packed_source

    def lines(self) -> list[str]:
        """As they were when the code was compiled."""
        return _unpack(self._packed_source)

    def line(self, number: int) -> str:
        lines = self.lines()
        return lines[number - 1] if 0 < number <= len(lines) else ""

    def checksum(self, statement: Statement) -> int:
        """Layout and comments do not change it. It is part of a fingerprint, so nor may a later release."""
        first, last, start, end = statement
        lines = [line.encode("utf-8", "surrogatepass") for line in self.lines()[first - 1 : last]] or [b""]
        lines[-1] = lines[-1][:end]
        lines[0] = lines[0][start:]
        return crc32(b"".join(_NOT_CODE.sub(b"", b"\n".join(lines)).split()))


@lru_cache(maxsize=16)
def _unpack(packed: bytes) -> list[str]:
    return decompress(packed).decode("utf-8", "surrogatepass").split("\n")


class Points:
    __slots__ = ("_points", "_headers", "_by_end", "_positions")

    def __init__(self, points: Sequence[Point]) -> None:
        self._points = points
        self._headers: list[Point] = []
        self._by_end: dict[object, list[Point]] | None = None
        self._positions: dict[bytes, Positions] = {}  # the function's and its comprehensions', by line table

    def at(self, code: CodeType, offset: int) -> Point | None:
        if self._by_end is None:
            # Interpreters move the start of a method call that spans lines, but not its end.
            by_end: dict[object, list[Point]] = {}
            for point in self._points:
                by_end.setdefault(point.span[0] if point.header else point.span[2:], []).append(point)
            self._headers = [point for point in self._points if point.header]
            self._by_end = by_end
        line, end_line, column, end_column = self.position(code, offset)
        found = [point for point in self._headers if point.span[0] <= (line or 0) <= point.span[2]]
        if not found or not self._positions[code.co_linetable].is_of_a_block(code, offset):
            found = [p for p in self._by_end.get((end_line, end_column), []) if p.span[:2] <= (line, column or 0)]
        return max(found or self._by_end.get(line, []), key=lambda point: point.span[:2], default=None)

    def position(self, code: CodeType, offset: int) -> Position:
        if code.co_linetable not in self._positions:
            self._positions[code.co_linetable] = Positions(code)
        positions = self._positions[code.co_linetable]
        return positions.at(code, offset, positions.line_at(offset))
