"""Finds the place in the source of one instruction.

`co_positions` can only list them all, which for the long functions of a framework takes as long as hundreds of its
requests. So this picks the one entry out of the line table, and lets the interpreter decode that.
"""

from array import array
from bisect import bisect_right
from itertools import accumulate, islice
from opcode import opmap, opname
from types import CodeType
from typing import Any

Position = tuple[Any, Any, Any, Any]  # the first and last line, then column. Each may be None.

# An entry starts with the only byte that has its top bit set. The lowest three bits count its code units.
_UNITS = bytes((byte & 7) + 1 if byte & 128 else 0 for byte in range(256))
_LONGEST_ENTRY = 32
_BLANK = (lambda: None).__code__.replace(co_firstlineno=1 << 24)

_OF_BLOCKS = ("BEFORE_WITH", "BEFORE_ASYNC_WITH", "WITH_EXCEPT_START")
_LOADS = ("LOAD_SPECIAL", "LOAD_CONST", "LOAD_COMMON_CONSTANT")
_WITHIN_AWAIT = ("SEND", "YIELD_VALUE", "RESUME", "PUSH_NULL", *_LOADS)
_RESUME, _YIELD, _SEND = opmap["RESUME"], opmap["YIELD_VALUE"], opmap["SEND"]


def line_at(code: CodeType, offset: int) -> int:
    lines = (line for start, end, line in code.co_lines() if start <= max(offset, 0) < end)
    return next(lines, None) or code.co_firstlineno


def is_at_a_yield(code: CodeType, offset: int) -> bool:
    """And not at an `await` or a `yield from`, which the operand of the next `RESUME` tells apart."""
    raw = code.co_code
    offset += 2 * (raw[offset] == _YIELD)
    return raw[offset] == _RESUME and raw[offset + 1] & 3 == 1


def is_driving_a_call(code: CodeType, offset: int) -> bool:
    """At an `await` or an `async for`. The offset may be that of the instruction's cache."""
    raw = code.co_code
    while offset > 0 and opname[raw[offset]] == "CACHE":
        offset -= 2
    return raw[offset] == _SEND


class Positions:
    __slots__ = ("_ends", "_line_ends", "_lines")

    def __init__(self, code: CodeType) -> None:
        self._ends = array("I", accumulate(code.co_linetable.translate(_UNITS)))
        _, ends, lines = zip(*code.co_lines(), strict=True)
        self._line_ends, self._lines = array("I", ends), array("I", [line or code.co_firstlineno for line in lines])

    def line_at(self, offset: int) -> int:
        """With no scan, which each call in a function of thousands of lines would make."""
        return self._lines[bisect_right(self._line_ends, offset)]

    def at(self, code: CodeType, offset: int, line: int) -> Position:
        """An entry holds only how far its line is from the one before, so the caller supplies the line."""
        return self._decode(code, offset, line) if _IS_KNOWN_FORMAT else _listed(code, offset)

    def is_of_a_block(self, code: CodeType, offset: int) -> bool:
        """Whether it enters or leaves a `with`. Newer interpreters give that the place of the manager's expression."""
        raw = code.co_code
        names = ((at, opname[raw[at]]) for at in range(offset, -1, -2))
        backwards = ((at, name) for at, name in names if name not in ("CACHE", "EXTENDED_ARG"))
        at, name = next(backwards, (0, ""))
        if name == "CALL":  # one that the source spells is wider than its last operand
            before, name = next(backwards, (0, ""))
            return name in _LOADS and self.at(code, before, 1) == self.at(code, at, 1)
        while name in _WITHIN_AWAIT:
            at, name = next(backwards, (0, ""))
        return raw[at + 1] != 0 if name == "GET_AWAITABLE" else name in _OF_BLOCKS

    def _decode(self, code: CodeType, offset: int, line: int) -> Position:
        start = bisect_right(self._ends, offset // 2)
        entry = code.co_linetable[start : start + _LONGEST_ENTRY]
        first, last, *columns = _listed(_BLANK.replace(co_linetable=entry), 0)
        return (None, None, None, None) if first is None else (line, line + last - first, columns[0], columns[1])


def _listed(code: CodeType, offset: int) -> Position:
    return next(islice(code.co_positions(), offset // 2, None), (None, None, None, None))


def _decodes_rightly(code: CodeType) -> bool:
    """A later interpreter may keep its table another way."""
    positions, expected = Positions(code), list(enumerate(code.co_positions()))[::7]
    return all(positions._decode(code, 2 * unit, place[0] or 0) == place for unit, place in expected)


HAS_COLUMNS = any(column is not None for _, _, column, _ in line_at.__code__.co_positions())
_IS_KNOWN_FORMAT = _decodes_rightly(line_at.__code__)
