"""The run-time form of a plan. A function unpacks its own when it first runs.

Functions and sites live in the constants of the rewritten code. A global or a built-in would show in the program's
namespaces, and be gone when finalizers run at exit.
"""

import sys
from types import CodeType
from typing import Final, final

from awaitsan import plan
from awaitsan.backends.positions import is_driving_a_call
from awaitsan.plan import FunctionPlan, Point, SitePlan, Sources, WindowPlan
from awaitsan.watching.comprehensions import has_comprehension
from awaitsan.watching.native import Table, address_of, last_constant
from awaitsan.watching.points import Module, Points

# How far a window in the source has been tried.
NEVER: Final = 0
RAN: Final = 1
SUSPENDED: Final = 2
CONTENDED: Final = 3


@final
class Window:
    """A window in the source, for coverage."""

    plan: WindowPlan
    name: str
    reached: int

    def __init__(self, planned: WindowPlan) -> None:
        self.plan = planned
        self.name = planned.name
        self.reached = 0

    def reach(self, level: int) -> None:
        if level > self.reached:
            self.reached = level


@final
class Function:
    module: Module
    windows: tuple[Window, ...]  # most have none, and an empty list for each would set off collections
    original: CodeType | None  # to run between bursts
    is_prepared: bool
    plan: FunctionPlan
    points: Points
    can_suspend: bool
    is_async: bool
    is_generator: bool
    calls_known: int  # that are under way
    _packed: bytes
    # By the offset of an instruction, or its address if it is a comprehension's. False where that is no call.
    _sources: "Table[Source | bool]"
    _uses: "Table[bool] | None"  # by offset, as `may_use_result_at` has found
    _has_comprehension: bool | None

    def __init__(self, module: Module, packed: bytes) -> None:
        self.module = module
        self._packed = packed
        self.windows = ()
        self.original = self._uses = self._has_comprehension = None
        self.is_prepared = False
        self.calls_known = 0

    def prepare(self) -> None:
        planned = self.plan = FunctionPlan.unpack(self._packed)
        self.can_suspend, self.is_async, self.is_generator = planned.can_suspend, planned.is_async, planned.is_generator
        self.points, self._sources = Points(planned.points), Table()
        self.is_prepared = True

    def source_at(self, code: CodeType, offset: int) -> "Source | None":
        """The call that a frame of this function is in the middle of."""
        key: int = offset if last_constant(code) is self else address_of(code) + offset
        source = self._sources.get(key)
        if source is None:
            point = self.points.at(code, offset)
            source = point is not None and Source(self, point.bit, point)
            self._sources.put(key, source)
        return source if isinstance(source, Source) else None

    def may_use_result_at(self, code: CodeType, offset: int) -> bool:
        """The code is the function's own."""
        if self._uses is None:
            self._uses = Table()
        if self._uses.get(offset) is None:
            self._uses.put(offset, self._find_use_at(code, offset))
        return self._uses.get(offset) is True

    def _find_use_at(self, code: CodeType, offset: int) -> bool:
        source: Source | None = self.source_at(code, offset)
        if source is not None and (source.is_wanted or source.is_returned or source.is_carried):
            return True
        if is_driving_a_call(code, offset):
            return True  # of a coroutine that is not in its chain, such as a generator that another task began
        if self._has_comprehension is None:
            self._has_comprehension = has_comprehension(code)
        # A frame that stands at no call of its own may be running a comprehension, which could make any.
        return self._has_comprehension and (source is None or source.point is None or source.point.header)


def function_in(code: CodeType) -> Function | None:
    """The last constant tells, for any code, which watched function it is."""
    last = last_constant(code)
    if not isinstance(last, Function):
        return None
    function: Function = last
    if not function.is_prepared:
        function.prepare()
    return function


def original_of(code: CodeType) -> CodeType | None:
    """It leaves the function's plan packed: most functions of a library never run."""
    last = last_constant(code)
    return last.original if isinstance(last, Function) else None


@final
class Source:
    """One read or call, with what its function does with the value."""

    function: Function
    bit: Sources
    lowest: int  # the positions of its bits, since the bits themselves may be a long integer
    highest: int
    has_gaps: bool
    point: Point | None
    is_wanted: bool
    is_threaded: bool
    is_carried: bool
    is_returned: bool
    is_loosely_returned: bool
    only_chooses: bool
    is_branched: bool
    is_polled: bool
    is_used: bool
    is_measured: bool
    is_an_index: bool
    is_joined: bool
    is_an_acquire: bool
    is_in_finally: bool
    is_awaited_at_once: bool
    places: tuple[bool, ...] | None  # if it goes into only some of the tuple that is returned
    _parts: "dict[tuple[bool, ...], Source] | None"
    window: Window | None
    _windows: list[Window] | None  # if there are several, as for a call that returns two attributes

    def __init__(self, function: Function, bit: Sources, point: Point | None) -> None:
        planned = function.plan
        self.function, self.bit, self.point = function, bit, point
        self.lowest, self.highest = (bit & -bit).bit_length(), bit.bit_length()
        self.has_gaps = bit.bit_count() != self.highest - self.lowest + 1
        self.is_wanted = bool(bit & planned.wanted)
        self.is_threaded = bool(bit & planned.threaded)
        self.is_carried = bool(bit & planned.carried)
        self.is_returned = bool(bit & planned.returned)
        self.is_loosely_returned = bool(bit & planned.loosely_returned)
        self.only_chooses = bool(bit & planned.only_choosing)
        self.is_branched = bool(bit & planned.branched)
        self.is_polled = bool(bit & planned.polled)
        self.is_used = bool(bit & planned.used)
        self.is_measured = bool(bit & planned.measured)
        self.is_an_index = bool(bit & planned.indexes)
        self.is_joined = bool(bit & planned.joined)
        self.is_an_acquire = bool(bit & planned.acquired)
        self.is_in_finally = bool(bit & planned.in_finally)
        self.is_awaited_at_once = bool(bit & planned.awaited_at_once)
        self.places = self._parts = None
        if self.is_returned and planned.parts:
            places = tuple([bit & part != 0 for part in planned.parts])
            self.places = places if False in places else None
        windows = [window for window in function.windows if bit & window.plan.sources]
        self.window, self._windows = windows[-1] if windows else None, windows if len(windows) > 1 else None

    def part_at(self, places: tuple[bool, ...]) -> "Source":
        """This call, as far as it gives what stands there, if its result is unpacked."""
        if self.highest - self.lowest + 1 != 2 * len(places):
            return self
        if self._parts is None:
            self._parts = {}
        if places not in self._parts:
            bits: Sources = 0
            for is_there in reversed(places):
                bits = bits << 2 | 3 * is_there
            self._parts[places] = Source(self.function, bits << self.lowest - 1, self.point)
        return self._parts[places]

    def window_on(self, name: str) -> Window | None:
        """Of the state with that name, which a call has read and returned here."""
        window: Window
        if self._windows is None:
            return self.window if self.window is not None and self.window.name == name else None
        for window in self._windows:
            if window.name == name:
                return window
        return None

    def overlaps(self, other: "Source") -> bool:
        if self.lowest > other.highest or other.lowest > self.highest:
            return False
        return not (self.has_gaps or other.has_gaps) or self.bit & other.bit != 0


class Site:
    """One access in the source. Subclasses have the probes."""

    function: Function
    is_prepared: bool
    plan: SitePlan
    source: Source
    window: Window | None  # of a store that is read back
    name: str  # the label, interned
    state_name: str
    keeps: int
    opens: bool  # a read here can matter later
    may_precede_store: bool  # in a way that the source of the store does not show
    is_blind: bool
    is_fresh: bool
    carries: bool
    constructs: bool
    is_nested: bool
    is_variable: bool
    is_dereferenced: bool
    is_membership_test: bool
    asks_for_presence: bool
    counts_in: bool
    gathered: Sources  # where a loop repeats a statement
    is_passed_on: bool
    is_asserted: bool
    is_ranked: bool
    reads_shape: bool
    reads_keys: bool
    number: int  # in its function's plan

    def __init__(self, function: Function, number: int) -> None:
        self.function = function
        self.number = number
        self.is_prepared = False

    def prepare(self) -> None:
        if not self.function.is_prepared:
            self.function.prepare()
        self.follow(self.function.plan.sites[self.number])

    def follow(self, planned: SitePlan) -> None:
        flags = planned.flags
        source = self.source = Source(self.function, planned.bit, None)
        self.plan, self.keeps = planned, planned.keeps
        self.name, self.state_name = sys.intern(planned.label), plan.state_name(planned.text)
        self.opens = source.is_wanted or source.is_returned or source.is_carried or source.is_threaded
        self.may_precede_store = source.is_returned or source.is_branched
        self.is_blind = bool(flags & plan.BLIND)
        self.is_fresh = bool(flags & plan.FRESH)
        self.carries = bool(flags & plan.CARRIES)
        self.constructs = bool(flags & plan.CONSTRUCTS)
        self.is_nested = bool(flags & plan.NESTED)
        self.is_variable = bool(flags & (plan.GLOBAL | plan.CELL))
        self.is_dereferenced = bool(flags & plan.DEREFERENCED)
        self.is_membership_test = bool(flags & plan.MEMBERSHIP)
        self.asks_for_presence = bool(flags & (plan.MEMBERSHIP | plan.FOR_NONE))
        self.counts_in = bool(flags & plan.COUNTS_IN)
        self.gathered = planned.gathered
        self.is_passed_on = bool(flags & plan.PASSED)
        self.is_asserted = bool(flags & plan.ASSERTED)
        self.is_ranked = bool(flags & plan.RANKED)
        self.reads_shape, self.reads_keys = bool(flags & plan.SHAPE), bool(flags & plan.KEYS)
        self.window = None
        for window in self.function.windows:
            if not window.plan.sources and window.name == self.state_name:
                self.window = window
        self.is_prepared = True
