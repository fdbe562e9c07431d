"""Follows sources from one round of a loop to the next, and out of the loop."""

import ast
from ast import Name
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from operator import or_

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.assignments import AssignmentFlow
from awaitsan.analysis.facts import Loop
from awaitsan.analysis.scopes import Scope
from awaitsan.analysis.state import Path

_ENDS = frozenset({ast.Break, ast.Return})


class LoopFlow(AssignmentFlow):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._rounds: dict[ast.AST, Path] = {}
        # For each open loop: the tests outside it, those that leave a round, and those that break out.
        self._loop_exits: list[tuple[int, int, int]] = []
        self._jumps: list[list[Path]] = []
        self._is_in_a_nest = False
        # For each that has ended: its sources, the tests that govern what follows, and how many acts came before that.
        self._for_loops: dict[ast.AST, tuple[int, int, int]] = {}

    def block(self, body: Sequence[ast.stmt]) -> bool:
        raise NotImplementedError

    def branch(self, body: Sequence[ast.stmt], test: int) -> Path:
        if not body:  # as `explore` would, in less time
            self.cleared.clear()
            return self.stay()
        return self.explore(partial(self.block, body), test)

    def note_outcome(self, branches: Sequence[ast.stmt], test: int, lasts: bool) -> None:
        """It lasts if a later round of a loop may leave the local as it is."""
        for name in given_constants(branches):
            self.bind(name, self.locals.get(name, 0) | self.whole_bits(test))
            self.collected |= test if lasts else 0

    def note_retry(self, statement: ast.stmt, policies: list[ast.expr]) -> None:
        """By a decorator or a loop of attempts, as in `@retry(on=KeyError)`. It handles the errors that it is given."""
        for policy in policies:
            if type(policy) is ast.Call and vocabulary.is_a_retry(syntax.spelling(policy)):
                if named := tuple(sorted(filter(vocabulary.is_an_error, self.scope.errors_in(*_names_in(policy))))):
                    self.facts.handlers[policy] = statement.lineno, statement.end_lineno or 0, named, ()

    def note_gathered(self) -> None:
        """Once the walk has ended."""
        if not self._for_loops:
            return
        facts = self.facts
        later = [*accumulate(reversed(self.acts), or_, initial=facts.returned)][::-1]
        for loop, (sources, tests, earlier_acts) in self._for_loops.items():
            if gathered := sources & self.whole_bits(self.collected | tests) & self.whole_bits(later[earlier_acts]):
                facts.gathered[loop] = gathered
                if loop in facts.repeated:  # it then begins afresh
                    facts.evaluated[loop] = facts.evaluated.get(loop, 0) | gathered

    def note_repeated(self, node: ast.stmt, body: Sequence[ast.stmt]) -> None:
        """Before a statement of this body is walked."""
        if loop := node if type(node) is ast.While else self.loop:
            self.facts.repeated[node] = loop
        # With no wait before it, `continue` only skips an item.
        if self._loop_exits and (type(node) in _ENDS or (type(node) is ast.Continue and self.suspends(body))):
            self._note_end_of_round()
        if self._loop_exits and type(node) is ast.Break:
            self.note_outcome(body, self.enclosing & ~self._loop_exits[-1][0], lasts=True)

    def _note_end_of_round(self) -> None:
        """A test that ends a round is a loop's condition too, unless its own branch has overturned it."""
        self.facts.polled |= self.enclosing & ~self._loop_exits[-1][0] & ~self.overturned

    def leave_round(self, breaks: bool) -> None:
        if self._loop_exits:
            outside, leaving, breaking = self._loop_exits[-1]
            tests = self.enclosing & ~outside & ~self.exited
            self._loop_exits[-1] = outside, leaving | tests, breaking | (self.enclosing if breaks else 0)
            self.exited |= tests
            self._jumps[-1].append(Path(self.changes(), self.aged, 0, True))

    def nest(self, node: Loop) -> None:
        """An outermost loop is walked twice, so that each loop in it starts with what its last round left.

        Iterating to a fixed point would find a little more, at a cost that grows with the nesting.
        """
        if self._is_in_a_nest:
            self._loop(node)
            return
        self._is_in_a_nest = True
        self.rehearse(partial(self._loop, node))
        self._loop(node)
        self._is_in_a_nest = False

    def _loop(self, node: Loop) -> None:
        items = test = 0
        if isinstance(node, ast.For):
            items = self.iterable(node.iter, self.suspends(node.body))
        elif isinstance(node, ast.AsyncFor):
            items = self.value(node.iter, plan.DEREFERENCED)
        if not isinstance(node, ast.While) and type(node.body[0]) in (ast.With, ast.AsyncWith):
            self.note_retry(node, [node.iter])
        picked = 0 if isinstance(node, ast.While) else self.pickers_of([node.iter])
        chosen = (items | picked) & self.filters & ~self.guards
        just_chosen = chosen & ~self.aged
        if earlier := self._rounds.get(node):
            self.merge([self.stay(), earlier])
        if isinstance(node, ast.While):
            test = self.test(node.test)
            self.facts.polled |= test
            if test & self.ranked and self.scope.can_suspend:
                end = node.body[-1].end_lineno or 0
                self.note_bound(node, (node.body[0].lineno, end, end))
        else:
            test = chosen
            items |= self.header(node, items)
            if self.suspends(node.body):  # a test that comes before the loop is about all of the items
                walked, values = items & ~self.whole_bits(self.guards), self.source(node, "values")
                self.facts.walks[node] = walked, values, node.lineno, node.end_lineno or 0
        self._loop_exits.append((self.enclosing, 0, 0))
        self._jumps.append([])
        outer, before = (self.loop, self.before_loop), self.seen
        self.loop, self.before_loop = node, before
        last = self.explore(partial(self._round, node, items, just_chosen), test)
        self.loop, self.before_loop = outer
        _, leaving, breaking = self._loop_exits.pop()
        self.exited &= ~leaving | self.choosers
        self.merge([self.stay(), last, *self._jumps.pop()])
        self.validated &= ~just_chosen
        self._rounds[node] = Path({name: self.locals.get(name, 0) for name in last.bindings}, self.aged, 0, True)
        if isinstance(node, ast.While) and all(only_waits(item) for item in node.body):
            self.pass_gate(test, node)
        else:  # as in a search for a key that is free
            self.pass_gate((test & ~chosen | leaving & breaking) & self.membership_tests, node)
        if type(node) is ast.For:  # the other loops may never end, nor may what they gather
            self._for_loops[node] = self.seen & ~before, self.exited | (breaking if node.orelse else 0), len(self.acts)
        earlier_exits, ending = self.exited, self.branch(node.orelse, breaking)
        if ending.falls_through and self.suspends(node.orelse):
            self.exited &= earlier_exits | ~breaking  # as after an `if` that waits
        self.merge([self.stay(), ending])

    def _round(self, node: Loop, items: int, just_chosen: int) -> bool:
        # A filter counts as an `if` at the start of each round. So it governs only what follows an await.
        self.validated |= just_chosen
        if not isinstance(node, ast.While):
            values = self.facts.walks[node][1] if node in self.facts.walks else 0
            self.assign(node.target, items | values, None)
            match node.target:
                case ast.Tuple(elts=[Name(id=counter), _]) if syntax.last_name(node.iter) == "enumerate":
                    self.bind(counter, self.counter_of(node, items))
                case ast.Tuple(elts=[Name(id=key), _]) if not self.sharing(key):
                    self.bind(key, items)
        return self.block(node.body)

    def header(self, node: ast.stmt, sources: int) -> int:
        """The implicit call of `__next__`, `__enter__` or their like."""
        bit = self.source(node, "call")
        self.point(node, bit, sources, (), self.to_any_parameter(self.derived(sources)))  # a generator's, from before
        if isinstance(node, (ast.AsyncFor, ast.AsyncWith)):
            self.lend(sources)
            self.suspend(node)
        self.act(sources)
        return bit


def given_constants(body: Sequence[ast.stmt]) -> list[str]:
    """A constant that a branch picks for a local stands for the outcome of the test."""
    return [
        target.id
        for node in body
        if type(node) is ast.Assign and len(node.targets) == 1
        if type(target := node.targets[0]) is Name and syntax.is_literal(node.value)
    ]


def _names_in(policy: ast.AST) -> list[ast.expr]:
    """Less those that it rules out."""
    if isinstance(policy, (Name, ast.Attribute)):
        return [policy]
    if vocabulary.is_a_negation(getattr(policy, "arg", None) or syntax.last_name(policy)):
        return []
    return [name for part in syntax.children(policy) for name in _names_in(part)]


def only_waits(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Await) and _is_wait(node.value.value)


def _is_wait(node: ast.expr) -> bool:
    return syntax.last_name(node) in ("sleep", "wait", "checkpoint")
