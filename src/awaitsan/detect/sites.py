"""The run-time form of what the analysis found: functions, and the sites in them.

Both live in the constants of the rewritten code. A global or a built-in would show in the program's namespaces,
and be gone when finalizers run at exit.
"""

import marshal
from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import islice
from operator import or_
from types import CodeType, FrameType
from typing import Any

from awaitsan.analysis.facts import Point
from awaitsan.analysis.flags import BLIND
from awaitsan.analysis.syntax import state_name

Row = tuple[Any, ...]

_results: dict[str, set[str]] = {}  # by the name of a function, the names that its result is read from
NO_PROBE: Callable[[], object] = tuple  # about the cheapest thing to call
_state_name = lru_cache(maxsize=4096)(state_name)


class Function:
    __slots__ = (
        *("row", "file", "qualname", "holds_windows", "parameters", "wanted", "returned", "carried", "branched"),
        *("polled", "used", "handed", "wait_lines", "_packed_points", "_points", "_positions", "_named", "_at_offset"),
        *("paired", "paired_below", "repeated", "gates", "_gate_of", "frames", "leave", "sites", "stretches"),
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
        self.paired: int = row[12]
        self.paired_below: dict[str, int] = row[13]
        self.repeated: int = row[14]  # sources in loops
        self.frames: dict[int, dict[int, list[Any]]] = {}  # for each running call, its windows by source
        self.leave: Callable[[], object] = NO_PROBE
        self.gates: list[Any] = []
        self.sites: list[Site] = []
        self.stretches: list[Any] = []
        self._gate_of: dict[int, Any] = {}
        self._points: dict[object, list[Point]] | None = None
        self._named: dict[str, int] = {}
        if row[15]:
            _results.setdefault(self.qualname.rpartition(".")[2], set()).update(row[15])
        self._positions: list[Any] = []
        self._at_offset: dict[int, Point | None] = {}

    def __reduce__(self) -> tuple[Callable[..., "Function"], Row]:
        return Function, (self.file, self.row)

    def gate_of(self, bit: int) -> Any:
        """The gate of the statement that a source is in."""
        try:
            return self._gate_of[bit]
        except KeyError:
            gate = self._gate_of[bit] = next((gate for gate in self.gates if gate.bit & bit), None)
            return gate

    def point_at(self, frame: FrameType) -> Point | None:
        """What the analysis knows about the call that this frame is in the middle of."""
        try:
            return self._at_offset[frame.f_lasti]
        except KeyError:
            return self._point_in(frame.f_code, frame.f_lasti)

    def _point_in(self, code: CodeType, offset: int) -> Point | None:
        if offset not in self._at_offset:
            self._at_offset[offset] = self._find_point(code, offset)
        return self._at_offset[offset]

    def passes_read_of(self, state: str, code: CodeType, offset: int) -> bool:
        """Whether a read of this name, here or in a getter, feeds or governs the call at this offset."""
        point = self._point_in(code, offset)
        if point is None:
            return False
        sources = reduce(or_, (*point.arguments, *(item for _, item in point.keywords)), point.guards)
        names = {name for name, bits in self._named.items() if bits & sources}
        for _ in range(2):
            names |= {inner for name in names for inner in _results.get(name, ())}
        return state in names

    def _find_point(self, code: CodeType, offset: int) -> Point | None:
        if self._points is None:
            rows, self._named = marshal.loads(self._packed_points)
            points: dict[object, list[Point]] = {}
            for point in map(Point._make, rows):
                # By where it ends: interpreters move the start of a method call that spans lines.
                points.setdefault(point.span[0] if point.header else point.span[2:], []).append(point)
            distinct: dict[object, Any] = {}  # most instructions share their position with their neighbours
            self._positions = [distinct.setdefault(position, position) for position in code.co_positions()]
            self._points = points
        line, end_line, column, end_column = self._positions[offset // 2]
        ending_here = [p for p in self._points.get((end_line, end_column), []) if p.span[:2] <= (line, column or 0)]
        return max(ending_here or self._points.get(line, []), key=lambda point: point.span[:2], default=None)


def position_at(code: CodeType, offset: int) -> tuple[int, int, int, int]:
    line, end_line, column, end_column = next(islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4)
    return line or code.co_firstlineno, end_line or 0, column or 0, end_column or 0


def function_in(code: CodeType) -> Function | None:
    constants = code.co_consts
    return last if constants and type(last := constants[-1]) is Function else None


def function_of(frame: FrameType) -> Function | None:
    return function_in(frame.f_code)


class Site:
    """One place in the source where a probe stands. Its methods are the probes."""

    __slots__ = (
        *("function", "row", "label", "text", "line", "flags", "bit", "data", "guards", "waits", "keeps"),
        *("opens", "deep_stacks", "awake", "is_pinned", "is_shared", "has_act", "runs", "owners", "owner_count"),
        *(
            "kept",
            "misses",
            "has_met_containers",
            "minds_containers",
            "harmless",
            "has_raced",
            "is_traced",
            "traced_runs",
            "__weakref__",
        ),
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
        self.deep_stacks = 4  # how many more stores may pay for a whole stack
        # The rest is what `patience` has learnt about it.
        function.sites.append(self)
        self.awake = self.minds_containers = self.is_traced = True
        self.is_pinned = self.is_shared = self.has_met_containers = self.has_raced = False
        self.has_act = bool(row[4] & function.paired or row[3] & BLIND)
        self.runs = self.misses = self.harmless = self.traced_runs = self.owner_count = 0
        self.owners: dict[int, tuple[object, int]] | None = None
        self.kept: dict[Any, None] | None = None

    def __reduce__(self) -> tuple[Callable[..., "Site"], Row]:
        return type(self), (self.function, self.row)

    def wake(self) -> None:
        self.awake = self.minds_containers = self.is_traced = True
        self.runs = self.misses = self.harmless = self.traced_runs = self.owner_count = 0

    @property
    def keywords(self) -> tuple[str, ...]:
        """The keys of a call such as `update(a=1)`."""
        keys: tuple[str, ...] = self.row[10]
        return keys

    @property
    def state_name(self) -> str:
        return _state_name(self.text)

    @property
    def statement(self) -> tuple[int, int, int]:
        """The first and last line of the statement, and a checksum of its text."""
        lines: tuple[int, int, int] = self.row[9]
        return lines
