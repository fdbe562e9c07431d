"""What the analysis concluded. This is all that import time hands to run time.

A *source* is a read, a call or a parameter. A set of sources is an integer with two bits for each: the even bit
says "derived from it", and the odd bit says "close enough to it that a branch on this is a branch on it".
"""

import marshal
from collections.abc import Mapping
from enum import IntEnum, StrEnum, auto
from functools import reduce
from operator import or_
from struct import Struct
from types import CodeType
from typing import NamedTuple, Self

Sources = int
Statement = tuple[int, int, int, int | None]  # its first and last line, and the bytes of those where it starts and ends
Span = tuple[int, int, int, int]
Skip = tuple[int, int, int]  # the first and last line of a branch, and the last line that control then passes over
# A test with `<` or `>`: the sources that keep it true as they grow, those that keep it false, and its body.
Bound = tuple[Sources, Sources, Skip]
# A `for` that suspends: what its items come from, a source for their values apart from their keys, and its lines.
Walk = tuple[Sources, Sources, int, int]
# The lines of a `try` body, the errors that its handlers name or "*", and those of them that are only raised again.
Handler = tuple[int, int, tuple[str, ...], tuple[str, ...]]
Keywords = tuple[tuple[str, Sources], ...]  # the last under "**" stands for each parameter that is given nothing else

# What can be said of one site. Plain integers, because an IntFlag would double the time to analyse a module.
DEREFERENCED = 1 << 0  # the value is called, indexed, awaited or asked for an attribute
CAUGHT = 1 << 1  # a missing key is handled on the spot
COMPARED = 1 << 2  # read in order to compare it with a value that the task kept
NESTED = 1 << 3  # inside a comprehension, which may have a frame of its own
BLIND = 1 << 4  # a store for which the source shows no certain read of the old value
FRESH = 1 << 5  # a store computed from a read of the same location in the same step
SAVED = 1 << 6  # the old value went into a local just before this store
CARRIES = 1 << 7  # the stored value takes its stamps with it
SHAPE = 1 << 8  # reads which items exist, not their values
KEYS = 1 << 9  # as SHAPE for a dict, and everything for other containers
TRUTH = 1 << 10  # only asks whether the container is empty
PASSED = 1 << 11  # the container itself goes to a call, which may read it later
GLOBAL = 1 << 12
CELL = 1 << 13
CONSTRUCTS = 1 << 14  # a store on an object that no other task can have yet
MEMBERSHIP = 1 << 15
SUSPENDS = 1 << 16  # the operands hold an await
AUGMENTED = 1 << 17
ASSERTED = 1 << 18
CONSTANT = 1 << 19  # a store of a literal
CUTS = 1 << 20  # a store or deletion by a slice whose bounds were worked out before an await
CALLED = 1 << 21  # the attribute is a method that is called at once
DELETES = 1 << 22
FOR_STATEMENT = 1 << 23  # not `yield from`, which also sends and throws
IN_HANDLER = 1 << 24  # under an `except`
EMPTIES = 1 << 25  # a store of a new container with nothing in it
MOVED = 1 << 26  # the old value went into another container just before this write
JOINED = 1 << 27  # a store of what came from awaiting a task or a future that others can await too
COUNTS_OUT = 1 << 28  # a `-=` of what the function has added there, or the other way round
BEFORE_A_KEY = 1 << 29  # a test for emptiness, in a statement that goes on to look a key up there
PERHAPS = 1 << 30  # a FRESH store whose read may not have run
FOR_NONE = 1 << 31  # read only in order to compare it with None
FOR_ZERO = 1 << 32  # only its length is read, in order to compare that with zero
COUNTS_IN = 1 << 33  # an update whose result a coroutine tests at once
TAKES_OFF_READ = 1 << 34  # a `-=` of an amount that comes from an earlier read of the same location
ADDS = 1 << 35  # a `+=`, however it is spelt
SEARCH = 1 << 36  # for a free place in a list, as by `index(None)`
SPARES_A_STORE = 1 << 37  # read only in order to compare it with the value that is then stored there
AT_A_FRESH_INDEX = 1 << 38  # a write at a position that was looked up since the last await
DISCARDS = 1 << 39  # a `pop` that is all of its statement
AS_A_FLAG = 1 << 40  # read only in order to test its truth
RANKED = 1 << 41  # its value goes into a `<` or a `>`, which None would fail
KEPT = 1 << 42  # no read, but a store whose value stays in a local too
SENT = 1 << 43  # a `clear` of what was tested, and has gone to awaited work
KEEPS_THE_TAIL = 1 << 44  # a store such as `items = items[count:]`
OF_THE_END = 1 << 45  # the length, as far as an index such as -1 depends on it
NUMBERS = 1 << 46  # gives a next number, as in `len(rows) + 1` and `totals[-1] + amount`
PAIRS = 1 << 47  # a JOINED store of the result in a tuple with a time, such as its expiry
VOUCHED = 1 << 48  # a write after a check of a version number that was read as the call began
RETURNED_AS_IS = 1 << 49  # its value, or its length, is all of a `return`
IN_FINALLY = 1 << 50

FIRST_PARAMETER: Sources = 3
CONSTRUCTORS = frozenset({"__init__", "__post_init__", "__attrs_post_init__", "__new__", "__setstate__"})


make = tuple.__new__  # a named tuple of its fields, in a third of the time that `_make` takes


class Variant(NamedTuple):
    """Which optional probes the code gets."""

    switchable: bool = False  # keeps a plain copy of each stretch, to run while nothing is watched
    swaps: bool = False  # also keeps the original code of plain functions
    ordered: bool = False  # follows awaits, locks, queues and their like
    lingers: bool = False  # can make a suspension longer on trio

    @property
    def tag(self) -> str:
        return "".join(letter for letter, is_set in zip("swol", self, strict=True) if is_set)


class SiteKind(IntEnum):
    """Which class has a site's probes."""

    SWITCH = 0
    ATTRIBUTE = 1
    CONTAINER = 2
    ITERATION = 3
    STEP = 4
    ORDER = 5
    BIRTHS = 6
    CALL = 7


class FileUse(StrEnum):
    """What a call does to a file."""

    READ = auto()
    WRITE = auto()
    APPEND = auto()
    TEST = auto()  # whether it is there
    STAGE = auto()  # it opens one whose name the source does not show
    RENAME = auto()  # another file takes its place


class SitePlan(NamedTuple):
    """One place where a probe stands."""

    label: str  # the attribute, variable or method
    text: str  # the location as the source spells it
    line: int
    last_line: int  # of a statement with a body, the end of that body
    flags: int
    bit: Sources  # the source that a read here is
    data: Sources  # what a written value comes from
    guards: Sources  # the branches that govern it
    waits: Sources  # tests that only decided whether to wait, earlier on
    statement: Statement
    keeps: int = 0  # which operands the expression takes back from the probe
    keywords: tuple[str, ...] = ()  # the keys of a call such as `update(a=1)`
    gathered: Sources = 0  # where a loop repeats a statement, what it keeps of each round
    position: Sources = 0  # the reads from before an await that say where in a list it writes

    @property
    def is_asserted(self) -> bool:
        return bool(self.flags & ASSERTED)


class Point(NamedTuple):
    """A place where a function can be while another function runs."""

    span: Span
    bit: Sources  # a call whose result is unpacked is one source for each part
    guards: Sources
    waits: Sources
    receiver: Sources | None
    arguments: tuple[Sources, ...]
    keywords: Keywords
    header: bool  # a `with` or `for` line, which interpreters place differently
    through_class: bool  # the first argument is the receiver, unless it calls a class method
    statement: Statement

    @property
    def given(self) -> Sources:
        """What its arguments come from."""
        return reduce(or_, (*self.arguments, *(sources for _, sources in self.keywords)), 0)


class WindowPlan(NamedTuple):
    """An access for which the source shows an await, and then an act on the same location."""

    function: str
    line: int
    last_line: int  # of the act
    text: str
    name: str  # of the attribute or variable
    sources: Sources  # none for a store that is read back


class FunctionPlan(NamedTuple):
    """Each set of sources is named for what the function does with them."""

    qualname: str
    parameters: tuple[str, ...]  # with the variables of enclosing functions last, each after a "^"
    is_method: bool
    is_async: bool
    is_generator: bool
    can_suspend: bool
    wanted: Sources  # still govern something after a suspension
    threaded: Sources  # feed a write after a call, at which a thread can be interrupted
    returned: Sources
    only_choosing: Sources  # those of them that only decide which `return` runs
    loosely_returned: Sources  # and those that a branch on the result is no branch on
    parts: tuple[Sources, ...]  # what goes into each place of the result, if that is a tuple
    carried: Sources  # stored in an attribute or an item, for later
    branched: Sources
    polled: Sources  # in a loop's condition
    only_asserted: Sources  # reads in an `assert` that does not compare them for equality with a value that was kept
    only_for_none: Sources  # compared with None, and with nothing else
    used: Sources  # put to some use other than a test
    handed: Sources  # given to awaited work
    lent: Sources  # given to something that is awaited later, entered or iterated
    measured: Sources  # give the bounds of a slice, after an await
    indexes: Sources  # or the position of a write
    acquired: Sources  # waits for a lock
    awaited: Sources  # tested, and then awaited or asked to do something that is
    busy: Sources  # tests whose branch does more than wait and store a constant
    joined: Sources  # awaits of what others can wait for too, with no work of its own after them
    awaited_at_once: Sources  # calls that stand under an `await`
    in_handler: Sources  # calls under an `except`
    in_finally: Sources
    summed: Sources  # go into a `+`, a `-` or an operator of sets
    replaced: Sources  # by their own next run, in a loop
    captured: Mapping[str, Sources]  # what each variable that an inner function uses may hold
    calls: Mapping[str, tuple[Sources, Sources]]  # by the callee's name: all, and those that may make work for later
    work: Mapping[Statement, Sources]  # the tests that govern each statement which makes them `busy`, assigns or raises
    alternatives: Mapping[Statement, Sources]  # to the old value, in a store such as `x = form.get("x", x)`
    wait_lines: Mapping[Sources, tuple[int, int]]
    gates: Mapping[Sources, int]  # tests that end a loop and govern what follows, each with the loop's last line
    walks: tuple[Walk, ...]
    bounds: tuple[Bound, ...]
    suspensions: tuple[int, ...]  # their lines, in order
    skips: tuple[Skip, ...]
    operands: tuple[tuple[Statement, Sources], ...]  # what each statement works on
    handlers: tuple[Handler, ...]
    # The names that it, or what it calls in its module, writes. Each has the last line that may lead to a value there.
    writes: Mapping[str, int]
    points: tuple[Point, ...]
    sites: tuple[SitePlan, ...]

    def errors_named_at(self, line: int) -> set[str]:
        """By the handlers around it."""
        return {name for first, last, named, _ in self.handlers if first <= line <= last for name in named}

    def errors_ended_at(self, line: int) -> set[str]:
        """Not by a handler that only cleans up."""
        around = [(named, again) for first, last, named, again in self.handlers if first <= line <= last]
        return {name for named, again in around for name in named if name not in again}

    def pack(self) -> bytes:
        """Most functions of a library never run, so their plans stay in this form."""
        return marshal.dumps((*self[:-2], tuple(map(tuple, self.points)), tuple(map(tuple, self.sites))))  # type: ignore[arg-type]

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        *fields, points, sites = marshal.loads(packed)
        points, sites = [make(Point, item) for item in points], [make(SitePlan, item) for item in sites]
        return make(cls, (*fields, tuple(points), tuple(sites)))


# What becomes of one constant: its position, the kind of its site, its function, and the site's number there.
# Packed, since a tuple for each would set off collections at every import.
LINK = Struct("<4i")
INNER_CODE = -1  # in place of a kind: the links of this constant come next
END_OF_CODE = -2  # with the number of the code's function, or -1


class ModulePlan(NamedTuple):
    """Rewritten code, and what is needed to link it. It holds only what `marshal` can store."""

    code: CodeType
    links: bytes  # in the order of a walk through the code
    originals: Mapping[int, CodeType]  # by the number of the function, where they are kept
    functions: tuple[bytes, ...]
    windows: tuple[tuple[int, tuple[object, ...]], ...]  # each `WindowPlan`, with the number of its function
    source: bytes  # compressed. The file may be edited while the program runs


def state_name(text: str) -> str:
    """`b` for the spellings `a.b`, `a.b[c.d]` and `a.b.get()[c]`."""
    return text.partition("[")[0].removesuffix(".get()").rpartition(".")[2]
