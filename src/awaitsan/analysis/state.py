"""What is known at one place in a function, as the analysis walks through it."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

from awaitsan import plan
from awaitsan.analysis import syntax
from awaitsan.analysis.facts import FunctionFacts, Loop, Role, SiteFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.errors import TooLargeError
from awaitsan.plan import Keywords, Point

MOST_SOURCES = 20_000
# A plan grows with the square of its bits, which for generated code comes to gigabytes. So past this many, a
# function that cannot suspend takes them again in turn, and each stands for several sources that are far apart.
MOST_PLAIN_BITS = 1024


@dataclass(slots=True)
class Path:
    """The effect of one way through a branch."""

    bindings: dict[str, int]
    aged: int
    validated: int
    falls_through: bool


@lru_cache(1024)
def _owner_and_name(text: str) -> tuple[str, str]:
    return text.partition("[")[0].rpartition(".")[0], plan.state_name(text)


def union(sets: Iterable[int]) -> int:
    merged = 0
    for sources in sets:
        merged |= sources
    return merged


def picks_in(name: str) -> str:
    """Stands among the locals for the tests that chose the items of one."""
    return f"{name}!"


# These say what holds at the place that the walk has reached. The other attributes only gather.
_OF_THE_PLACE = (
    *("statement", "locals", "_undo", "stores", "uncertain", "interrupted", "seen", "aged", "validated", "steps"),
    *("saved", "cleared", "built", "enclosing", "exited", "choosers", "overturned", "waits", "context", "shadowed"),
    *("loop", "moved", "passed_by", "blanks", "spawned_on", "before_loop"),
)
_place_of = attrgetter(*_OF_THE_PLACE)


class FlowState:
    # With this many attributes and no slots, the interpreter looks each method up afresh on every call.
    __slots__ = (
        *("scope", "facts", "derived_bits", "presence_tests", "membership_tests", "filters", "reads_of"),
        *("reads_through", "read_together", "calls_on", "stale_bounds", "filled", "aliases", "wholes", "_bits"),
        *("given_to", "enclosed", "compared", "joined", "counts", "truth_test", "searched", "collected", "acts"),
        *("locators", "counters", "own_sizes", "lengths", "batches", "ranked", "unpacked", "displays", "numbered"),
        *("length_bounds", "sent", "ends", "assigned", "equated", "joined_own", "weighed"),
        *_OF_THE_PLACE,
    )

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.facts = FunctionFacts((*scope.parameters, *[f"^{name}" for name in sorted(scope.free)]))
        self.derived_bits = 0  # the even bit of every source so far
        self.presence_tests = 0  # reads that could be asking whether something is there at all
        self.membership_tests = 0
        self.given_to: dict[int, int] = {}  # by the source of a call, whose result may be work that is awaited later
        self.compared = 0  # with something other than a constant
        self.weighed = 0  # with anything but None, or matched
        self.ranked = 0  # by `<` or `>`
        self.ends = 0  # the reads of a length that an index such as -1 makes
        self.numbered = 0  # those that go into a sum, and locators that one is added to
        self.length_bounds: set[tuple[str, str]] = set()  # containers, each with what its length was compared with
        self.sent = 0  # given to awaited work, and not only waited for
        self.enclosed = 0  # in an inner function
        self.collected = 0  # added to what a local held already
        self.acts: list[int] = []  # the stale sources that bear on each act, in order
        self.joined = 0  # results of work that is kept in shared state
        self.joined_own = 0  # those of them that each call puts there for itself
        # Each `+=` and `-=`, with its step and the sources before it, by its target, operator and operand.
        self.counts: dict[tuple[str, type, str], list[tuple[SiteFacts, int, int]]] = {}
        self.searched: ast.AST | None = None  # the container of the latest `in`, which is not read whole
        self.truth_test: SiteFacts | None = None  # the latest
        self.wholes = 0  # reads of a container as a whole
        self.filters = 0  # those of them in the condition of a comprehension
        self.reads_of: dict[str, int] = {}  # sources by the location that they read
        self.reads_through: dict[str, int] = {}  # sources by the object whose attribute they read
        self.read_together: dict[int, int] = {}  # for a read of an attribute, the number of its step
        self.calls_on: dict[str, int] = {}  # sources by the object whose method they call
        self.stale_bounds: dict[ast.AST, int] = {}  # by slice
        self.locators = 0  # sources that may give a position in a list
        self.counters: dict[int, int] = {}  # those behind the count of each `enumerate`, by its source
        self.own_sizes = 0  # those that only take the length of a local
        self.lengths = 0  # the calls of `len`
        self.batches: dict[tuple[str, str], int] = {}  # reads such as `items[:size]`, by the list and the size
        self.assigned: list[tuple[SiteFacts, ast.expr, int]] = []  # each store, its value, and the reads of that step
        self.equated: dict[tuple[str, str], int] = {}  # reads, by their location and what they may equal
        self.unpacked: dict[ast.AST, int] = {}  # calls, each with the number of parts that are taken from its result
        self.displays: dict[ast.AST | None, dict[str, int]] = {}  # of each tuple, dict and record, by its parts
        self.filled: set[str] = set()  # spellings of objects that may have `contents`
        self.aliases: dict[str, str] = {}  # locals that are given what an attribute or an item holds, with its spelling
        self._bits: dict[tuple[ast.AST | None, str], int] = {}
        self.statement: ast.AST = scope.node
        self.locals: dict[str, int] = {}
        self._undo: dict[str, int] = {}
        self.stores: dict[str, tuple[SiteFacts, int]] = {}  # blind ones, by location, each with the number of its step
        self.uncertain = 0  # reads that a short circuit may skip
        self.passed_by = 0  # sources in a branch that has ended
        self.interrupted = 0  # sources that a call has passed since
        self.seen = 0
        self.aged = 0  # sources that a suspension has passed since
        self.validated = 0  # aged sources that a version check has vouched for
        self.steps: list[int] = [0]  # the sources of each stretch between suspensions
        self.saved: set[str] = set()
        self.moved: set[str] = set()
        self.cleared: dict[str, SiteFacts] = {}  # containers that this branch has emptied in this step
        self.built: dict[str, Loop | None] = {}  # locals that hold a container made here, and in which loop
        self.blanks: frozenset[str] = frozenset()  # locals that may still be None
        self.enclosing = 0  # tests of the branches around this place
        self.exited = 0  # tests that could have left the function or the loop earlier
        self.choosers = 0  # those of them that could have returned
        self.overturned = 0  # tests whose own branch has written the location, after an await
        self.waits = 0
        self.spawned_on = 0  # tests under which a task was started, which may act on them while this one waits
        self.context = 0  # flags that every site here inherits
        self.shadowed: frozenset[str] = frozenset()
        self.loop: Loop | None = None  # the innermost
        self.before_loop = 0  # the sources that came before that
        for name in self.facts.parameters:
            self.locals[name.lstrip("*^")] = self._bit_for((None, name))

    def _bit_for(self, key: tuple[ast.AST | None, str]) -> int:
        bit = self._bits.get(key)
        if bit is None:
            count, parameters = len(self._bits), len(self.facts.parameters)
            if count > MOST_SOURCES:
                raise TooLargeError(f"{self.scope.qualname} has more than {MOST_SOURCES} reads and calls")
            if count - parameters >= MOST_PLAIN_BITS and not self.scope.can_suspend:
                count = parameters + (count - parameters) % MOST_PLAIN_BITS
            bit = self._bits[key] = 3 << 2 * count
            self.derived_bits |= 1 << 2 * count
        return bit

    def source(self, node: ast.AST, role: str, text: str = "") -> int:
        bit, facts, statement = self._bit_for((node, role)), self.facts, self.statement
        self.seen |= bit
        self.aged &= ~bit
        self.interrupted &= ~bit
        self.passed_by &= ~bit
        self.steps[-1] |= bit
        if statement in facts.repeated:
            facts.evaluated[statement] = facts.evaluated.get(statement, 0) | bit
        facts.operands[statement] = facts.operands.get(statement, 0) | bit
        if text:
            owner, name = _owner_and_name(text)
            self.reads_of[text] = self.reads_of.get(text, 0) | bit
            self.reads_through[owner] = self.reads_through.get(owner, 0) | bit
            facts.named[name] = facts.named.get(name, 0) | bit
            self.read_together[bit] = len(self.steps) - 1
        return bit

    def name_source(self, name: str, bit: int) -> None:
        self.facts.named[name] = self.facts.named.get(name, 0) | bit

    def note_stale(self, table: dict[tuple[str, int], int], name: str, sources: int) -> None:
        if stale := sources & self.aged:
            key = name, getattr(self.statement, "lineno", 0)
            table[key] = table.get(key, 0) | stale

    def note_reachable(self, table: dict[str, int], name: str, may_run_later: bool = False) -> None:
        last = self.scope.node if may_run_later or self.loop else self.statement
        table[name] = max(table.get(name, 0), getattr(last, "end_lineno", 0))

    def note_write(self, text: str, data: int, takes_away: bool = False) -> None:
        name = plan.state_name(text)
        self.facts.written.add(name)
        if not takes_away:
            self.note_reachable(self.facts.supplied, name)
        self.facts.threaded |= data & self.interrupted
        reported = self.facts.handed | self.facts.lent
        self.collect(reported & self.facts.named.get(name, 0))
        self.note_stale(self.facts.acted_on, name, data | self.guards | self.waits | reported)

    def derived(self, sources: int) -> int:
        return sources & self.derived_bits

    def close(self, sources: int) -> int:
        return sources & ~self.derived_bits

    def whole_bits(self, sources: int) -> int:
        """Both bits of every source that has either."""
        even = self.derived(sources | sources >> 1)
        return even | even << 1

    @property
    def guards(self) -> int:
        return (self.enclosing | self.exited) & ~self.validated

    def site(self, node: ast.expr, role: Role, name: str, text: str, flags: int = 0) -> SiteFacts:
        site = SiteFacts(node, self.statement, name, text, 0, flags | self.context, 0, self.guards, self.waits)
        self.facts.sites[node, role] = site
        return site

    def point(
        self,
        node: ast.expr | ast.stmt,
        bit: int,
        receiver: int | None = None,
        arguments: tuple[int, ...] = (),
        keywords: Keywords = (),
        through_class: bool = False,
    ) -> None:
        if self.validated:
            arguments = tuple(item & ~self.validated for item in arguments)
            keywords = tuple((name, item & ~self.validated) for name, item in keywords)
        span, statement, header = syntax.span(node), self.facts.statements[self.statement], node is self.statement
        fields = span, bit, self.guards, self.waits, receiver, arguments, keywords, header, through_class, statement
        self.facts.points[node] = plan.make(Point, fields)

    def to_any_parameter(self, sources: int) -> Keywords:
        """For a call whose arguments do not stand where the source has them."""
        return (("**", sources),) if sources else ()

    def lend(self, work: int) -> None:
        """What is awaited comes from these sources. So it has what the calls among them were given."""
        self.facts.lent |= self.given_in(work)

    def given_in(self, calls: int) -> int:
        """What those of these calls were given that were not awaited on the spot."""
        sources = 0
        for call, given in self.given_to.items():
            if call & calls:
                sources |= given
        return sources

    def collect(self, sources: int) -> None:
        """Each run of these sources so far bears on what happens here, and not only the last."""
        if sources:
            self.collected |= sources
            self.acts.append(sources)

    def act(self, data: int = 0) -> None:
        """Something happens here that stale sources could spoil."""
        if self.aged and (stale := (data | self.guards | self.waits) & self.aged):
            self.facts.wanted |= stale
            self.acts.append(stale)

    def note_effect(self, tests: int, is_busy: bool = True) -> None:
        if tests:
            statement = self.facts.statements[self.statement]
            self.facts.work[statement] = self.facts.work.get(statement, 0) | tests
            self.facts.busy |= tests if is_busy else 0

    def pass_gate(self, tests: int, loop: ast.expr | ast.stmt) -> None:
        """What follows the loop relies on the tests that ended it."""
        if tests:
            self.exited |= tests
            self.facts.gates[tests] = loop.end_lineno or loop.lineno

    def whereabouts(self, text: str) -> int:
        """The flags that say where the value of a location has gone in this step."""
        return (plan.SAVED if text in self.saved else 0) | (plan.MOVED if text in self.moved else 0)

    def whole_reads(self, container: str) -> int:
        # To load a container, in order to store into it or to compare it with None, is no read of its items.
        return self.reads_of.get(container, 0) & self.wholes & self.seen & self.facts.branched

    def has_read_for(self, store: SiteFacts, reads: int) -> bool:
        return bool(reads & (store.data | (self.steps[-1] | store.guards) & ~self.uncertain))

    def note_added(self, site: SiteFacts, sources: int, items: Iterable[ast.expr]) -> None:
        """If a filter chose the items that are written, it governs the write."""
        site.data, pickers = sources & ~self.validated, self.pickers_of(items)
        site.guards |= (site.data | pickers) & self.filters
        self.act(pickers)

    def note_pick(self, name: str) -> None:
        """A round of a loop adds to this local. Its `in` tests are filters, like those of a comprehension."""
        if self.loop and self.built.get(name, self.loop) is not self.loop:
            if tests := self.guards & self.membership_tests & ~self.before_loop:
                self.filters |= tests
                self.collected |= tests
                self.bind(picks_in(name), self.locals.get(picks_in(name), 0) | tests)

    def pickers_of(self, nodes: Iterable[ast.expr]) -> int:
        """The tests that chose the items of the locals in these. No value counts as derived from them."""
        tests = 0
        for node in nodes if self.filters else ():
            for part in ast.walk(node):
                tests |= self.locals.get(picks_in(part.id), 0) if type(part) is ast.Name else 0
        return tests & ~self.validated

    def suspends(self, nodes: Iterable[ast.AST]) -> bool:
        return not self.scope.suspending.isdisjoint(nodes)

    def suspend(self, node: ast.expr | ast.stmt) -> None:
        if self.scope.can_suspend:
            self.facts.suspensions.add(node.lineno)
            self.aged = self.seen
            self.validated = 0
            self.steps.append(0)
            self.facts.wanted |= (self.facts.handed | self.facts.lent | self.spawned_on) & self.aged
            self.collect(self.spawned_on)
            for sources in self.facts.captured.values():
                self.facts.wanted |= sources  # an inner function may use them at any time
            self.saved.clear()
            self.moved.clear()
            self.cleared.clear()

    def bind(self, name: str, sources: int) -> None:
        self._undo.setdefault(name, self.locals.get(name, 0))
        self.locals[name] = sources
        if name in self.scope.captured:
            self.facts.captured[name] = self.facts.captured.get(name, 0) | sources

    def fill(self, text: str, field: str, sources: int) -> None:
        """The object that is spelt this way now holds these sources, in one field or somewhere."""
        if sources and text not in ("self", "cls", "super()") and "..." not in text:
            self.filled.add(text)
            for name in (f"{text}.", field or f"{text}.?"):
                self.bind(name, self.locals.get(name, 0) | sources)
            if text in self.scope.captured:
                self.facts.captured[text] = self.facts.captured.get(text, 0) | sources

    def contents(self, text: str, field: str = "") -> int:
        """What the function has put into an object, or into one field of it."""
        everything = self.locals.get(f"{text}.", 0)
        if not everything or not field:
            return everything
        return everything & (self.locals.get(field, 0) | self.locals.get(f"{text}.?", 0))

    def deciders_of(self, name: str) -> int:
        """The tests that decided whether a local is still None."""
        return self.locals.get(f"{name}?", 0) if name in self.blanks else 0

    def explore(self, walk: Callable[[], bool], test: int = 0) -> Path:
        """Walk one branch, then step back to where it began."""
        outer = self._undo, self.aged, self.validated, self.enclosing, self.blanks
        self._undo, earlier = {}, self.seen
        self.enclosing |= test
        falls_through = walk()
        self.passed_by |= self.seen & ~earlier
        path = Path(self.changes(), self.aged, self.validated, falls_through)
        self.locals.update(self._undo)
        self.cleared.clear()
        self._undo, self.aged, self.validated, self.enclosing, self.blanks = outer
        return path

    def rehearse(self, walk: Callable[[], None]) -> None:
        """Walk on for what that gathers, then come back to this very place."""
        place = [value.copy() if type(value) in (dict, set, list) else value for value in _place_of(self)]
        walk()
        for name, value in zip(_OF_THE_PLACE, place, strict=True):
            setattr(self, name, value)

    def changes(self) -> dict[str, int]:
        """The locals that the innermost branch has bound so far."""
        return {name: self.locals[name] for name in self._undo}

    def stay(self) -> Path:
        return Path({}, self.aged, self.validated, True)

    def merge(self, paths: list[Path]) -> bool:
        paths = [path for path in paths if path.falls_through]
        merged: dict[str, int] = {}
        writers: dict[str, int] = {}
        for path in paths:
            for name, sources in path.bindings.items():
                merged[name] = merged.get(name, 0) | sources
                writers[name] = writers.get(name, 0) + 1
        for name, sources in merged.items():
            self.bind(name, sources if writers[name] == len(paths) else sources | self.locals.get(name, 0))
        if paths:
            self.aged = self.validated = 0
            for path in paths:
                self.aged |= path.aged
                self.validated |= path.validated
        return bool(paths)
