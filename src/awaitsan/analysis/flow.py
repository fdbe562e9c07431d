"""Follows sources through the statements of one function."""

import ast
from ast import Attribute, Call, Name, Subscript
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from operator import or_

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.assignments import AssignmentFlow
from awaitsan.analysis.expressions import union
from awaitsan.analysis.facts import FunctionFacts, Loop
from awaitsan.analysis.scopes import Scope
from awaitsan.analysis.state import Path

_ENDS = frozenset({ast.Break, ast.Return})


def analyse(scope: Scope) -> FunctionFacts:
    flow = FunctionFlow(scope)
    flow.walk()
    facts = flow.facts
    for site in facts.sites.values() if flow.compared else ():
        site.flags |= plan.COMPARED if site.bit & flow.compared else 0
    facts.returned = flow.whole_bits(facts.returned | (flow.chosen if flow.returns_values else 0))
    if scope.can_suspend:
        flow.note_tested_counts()
        flow.note_gathered()
    facts.wanted = flow.whole_bits(facts.wanted)
    facts.threaded = 0 if scope.can_suspend else flow.whole_bits(facts.threaded)
    facts.carried = flow.whole_bits(facts.carried)
    return facts


class FunctionFlow(AssignmentFlow):
    """Each statement method returns whether control can go on to the next statement."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.chosen = 0  # tests that choose between return statements
        self.returns_values = False
        self._rounds: dict[ast.AST, Path] = {}
        # For each open loop: the tests outside it, those that leave a round, and those that break out.
        self._loop_exits: list[tuple[int, int, int]] = []
        self._jumps: list[list[Path]] = []
        self._is_in_a_nest = False
        # For each that has ended: its sources, the tests that govern what follows, and how many acts came before that.
        self._for_loops: dict[ast.AST, tuple[int, int, int]] = {}

    def walk(self) -> None:
        if isinstance(self.scope.node, ast.Lambda):
            self.facts.returned |= self.value(self.scope.node.body)
        else:
            self.block(self.scope.node.body)

    def note_gathered(self) -> None:
        """Once the walk has ended."""
        facts = self.facts
        later = [*accumulate(reversed(self.acts), or_, initial=facts.returned)][::-1]
        for loop, (sources, tests, earlier_acts) in self._for_loops.items():
            if gathered := sources & self.whole_bits(self.collected | tests) & self.whole_bits(later[earlier_acts]):
                facts.gathered[loop] = gathered
                if loop in facts.repeated:  # it then begins afresh
                    facts.evaluated[loop] = facts.evaluated.get(loop, 0) | gathered

    def block(self, body: Sequence[ast.stmt]) -> bool:
        falls_through = True
        for node in body:
            self.statement = node
            if loop := node if type(node) is ast.While else self.loop:
                self.facts.repeated[node] = loop
            # With no wait before it, `continue` only skips an item.
            if self._loop_exits and (type(node) in _ENDS or (type(node) is ast.Continue and self.suspends(body))):
                self._note_end_of_round()
            if self._loop_exits and type(node) is ast.Break:
                self._note_outcome(body, self.enclosing & ~self._loop_exits[-1][0], lasts=True)
            falls_through = self._statement(node) and falls_through
        return falls_through

    def _statement(self, node: ast.stmt) -> bool:
        if type(node) is ast.Assign:
            self.assign_all(node.targets, node.value)
            return True
        if type(node) is ast.If:
            return self._if(node)
        if type(node) is ast.Return:
            self.facts.returned |= self.value(node.value)
            self.facts.returned |= self.deciders_of(node.value.id) if type(node.value) is Name else 0
            self.returns_values |= not syntax.is_none(node.value)
            self.choosers |= self.enclosing
            self.chosen |= self.choosers
            self.exited |= self.enclosing
            return False
        match node:
            case ast.Expr():
                self.value(node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                self.assign_all([node.target], value)
            case ast.AugAssign():
                self.augment(node)
            case ast.Raise():
                self.used(self.value(node.exc) | self.value(node.cause))
                self.exited |= self.enclosing
                return False
            case ast.Break() | ast.Continue():
                self._leave_round(breaks=type(node) is ast.Break)
                return False
            case ast.While() | ast.For() | ast.AsyncFor():
                self._nest(node)
            case ast.With() | ast.AsyncWith():
                return self._with(node)
            case ast.Try() | ast.TryStar():
                return self._try(node)
            case ast.Match():
                return self._match(node)
            case ast.Assert():
                self.context |= plan.ASSERTED
                self.facts.branched |= self.close(self.value(node.test))
                self.context &= ~plan.ASSERTED
            case ast.Delete():
                for target in node.targets:
                    self._delete(target)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.bind(node.name, self.closure(node))
        return True

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            for item in target.elts:
                self._delete(item)
        elif self.write(target, 0) is None and type(target) is Name:
            self.bind(target.id, 0)

    def _branch(self, body: Sequence[ast.stmt], test: int) -> Path:
        if not body:  # as `explore` would, in less time
            self.cleared.clear()
            return self.stay()
        return self.explore(partial(self.block, body), test)

    def _if(self, node: ast.If) -> bool:
        test = self.test(node.test)
        paths = [self._branch(node.body, test), self._branch(node.orelse, test)]
        self._note_skip(node, node.body, paths[0])
        self._note_skip(node, node.orelse, paths[1])
        falls_through = self.merge(paths)
        if paths[0].falls_through and paths[1].falls_through:
            self._note_outcome(node.body + node.orelse, test, lasts=not node.orelse)
            if self.blanks:
                self._note_filled(node.test, test, paths[0].bindings.keys() ^ paths[1].bindings.keys())
            if test and not node.orelse and node in self.scope.suspending:
                self.waits |= test
                self.exited &= ~test  # if its branch leaves at all, that is on other grounds, after the wait
                self.facts.wait_lines[test] = node.lineno, node.end_lineno or node.lineno
        return falls_through

    def _note_outcome(self, branches: Sequence[ast.stmt], test: int, lasts: bool) -> None:
        """It lasts if a later round of a loop may leave the local as it is."""
        for name in _given_constants(branches):
            self.bind(name, self.locals.get(name, 0) | self.whole_bits(test))
            self.collected |= test if lasts else 0

    def _note_skip(self, statement: ast.stmt, branch: list[ast.stmt], path: Path) -> None:
        until = (statement if path.falls_through else self.scope.node).end_lineno or 0
        if branch and until > (last := branch[-1].end_lineno or 0):
            self.facts.skips.add((branch[0].lineno, last, until))

    def _note_filled(self, condition: ast.expr, test: int, names: set[str]) -> None:
        """After `found = None` and `if key in cache: found = ...`, whether it is None tells how that test went."""
        for name in self.blanks & names:
            is_a_default = name in syntax.tested_for_none(condition)
            self.bind(f"{name}?", 0 if is_a_default else self.deciders_of(name) | test)

    def _note_end_of_round(self) -> None:
        """A test that ends a round is a loop's condition too, unless its own branch has overturned it."""
        self.facts.polled |= self.enclosing & ~self._loop_exits[-1][0] & ~self.overturned

    def _leave_round(self, breaks: bool) -> None:
        if self._loop_exits:
            outside, leaving, breaking = self._loop_exits[-1]
            tests = self.enclosing & ~outside & ~self.exited
            self._loop_exits[-1] = outside, leaving | tests, breaking | (self.enclosing if breaks else 0)
            self.exited |= tests
            self._jumps[-1].append(Path(self.changes(), self.aged, 0, True))

    def _nest(self, node: Loop) -> None:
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
        chosen = items & self.filters & ~self.guards
        just_chosen = chosen & ~self.aged
        if earlier := self._rounds.get(node):
            self.merge([self.stay(), earlier])
        if isinstance(node, ast.While):
            test = self.test(node.test)
            self.facts.polled |= test
        else:
            test = chosen
            items |= self._header(node, items)
        self._loop_exits.append((self.enclosing, 0, 0))
        self._jumps.append([])
        outer, self.loop, before = self.loop, node, self.seen
        last = self.explore(partial(self._round, node, items, just_chosen), test)
        self.loop = outer
        _, leaving, breaking = self._loop_exits.pop()
        self.exited &= ~leaving | self.choosers
        self.merge([self.stay(), last, *self._jumps.pop()])
        self.validated &= ~just_chosen
        self._rounds[node] = Path({name: self.locals.get(name, 0) for name in last.bindings}, self.aged, 0, True)
        if isinstance(node, ast.While) and all(_only_waits(item) for item in node.body):
            self.pass_gate(test, node)
        else:  # as in a search for a key that is free
            self.pass_gate((test & ~chosen | leaving & breaking) & self.membership_tests, node)
        if type(node) is ast.For:  # the other loops may never end, nor may what they gather
            self._for_loops[node] = self.seen & ~before, self.exited | (breaking if node.orelse else 0), len(self.acts)
        earlier_exits, ending = self.exited, self._branch(node.orelse, breaking)
        if ending.falls_through and self.suspends(node.orelse):
            self.exited &= earlier_exits | ~breaking  # as after an `if` that waits
        self.merge([self.stay(), ending])

    def _round(self, node: Loop, items: int, just_chosen: int) -> bool:
        # A filter counts as an `if` at the start of each round. So it governs only what follows an await.
        self.validated |= just_chosen
        if not isinstance(node, ast.While):
            self.assign(node.target, items, None)
            match node.target:
                case ast.Tuple(elts=[Name(id=counter), _]) if syntax.last_name(node.iter) == "enumerate":
                    self.bind(counter, 0)
        return self.block(node.body)

    def _header(self, node: ast.stmt, sources: int) -> int:
        """The implicit call of `__next__`, `__enter__` or their like."""
        bit = self.source(node, "call")
        self.point(node, bit, sources, (), self.to_any_parameter(self.derived(sources)))  # a generator's, from before
        if isinstance(node, (ast.AsyncFor, ast.AsyncWith)):
            self.lend(sources)
            self.suspend(node)
        self.act(sources)
        return bit

    def _with(self, node: ast.With | ast.AsyncWith) -> bool:
        outer, suppressed = self.context, set[str]()
        managers = [self.value(item.context_expr, plan.DEREFERENCED) for item in node.items]
        entered = self._header(node, union(managers))
        for item, sources in zip(node.items, managers, strict=True):
            if item.optional_vars:
                own = self.facts.points.get(item.context_expr)
                self.assign(item.optional_vars, self.derived(sources) | entered | (own.bit if own else 0), None)
            given_names = map(syntax.last_name, getattr(item.context_expr, "args", ()))
            if named := tuple(name for name in given_names if name.endswith("Error")):
                self.facts.handlers[item] = node.lineno, node.end_lineno or 0, named
            if syntax.last_name(item.context_expr) == "suppress":
                self.context |= plan.CAUGHT
                suppressed.update(named)
        may_swallow, before = self.context != outer, self.seen
        falls_through = self.block(node.body)
        if suppressed and not falls_through:
            self._note_fallback(self._lookups(node.body, suppressed, before))
        self.context = outer
        # What was given to the manager in the block, as to an exit stack or a pipeline, it may use on the way out.
        names = [syntax.spelling(item.optional_vars or item.context_expr) for item in node.items]
        given = tuple(filter(None, map(self.contents, names)))
        if isinstance(node, ast.AsyncWith):
            self.facts.lent |= union(given)
            self.suspend(node)
        if given:
            receiver = union(managers) | self.derived(union(given))
            self.facts.points[node] = self.facts.points[node]._replace(receiver=receiver, arguments=given)
            self.facts.wanted |= union(given) & self.aged
            self.collect(self.given_in(union([self.calls_on.get(name, 0) for name in names])))
        return falls_through or may_swallow

    def _note_fallback(self, lookups: int) -> None:
        """What follows runs only if one of these has failed."""
        self.exited |= lookups
        self.choosers |= lookups

    def _try(self, node: ast.Try | ast.TryStar) -> bool:
        errors = {name for handler in node.handlers for name in syntax.error_names(handler.type)}
        outer = self.context
        goes_on = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
        takes_all = any(syntax.error_names(handler.type) & vocabulary.CATCH_ALL_ERRORS for handler in goes_on)
        if named := errors - vocabulary.CATCH_ALL_ERRORS | ({"*"} if takes_all else set()):
            self.facts.handlers[node] = node.lineno, node.body[-1].end_lineno or 0, tuple(sorted(named))
        if errors & vocabulary.TOLERATED_ERRORS:
            self.context |= plan.CAUGHT
        before = self.seen
        body = self._branch(node.body, 0)
        self.context = outer
        test = self._lookups(node.body, errors, before)
        if not body.falls_through:
            self._note_fallback(test)
        paths = [self.explore(partial(self._resume, [body], node.orelse), test)]
        interrupted = [self.stay(), Path(body.bindings, body.aged, 0, True)]
        for handler in node.handlers:
            self.context |= plan.IN_HANDLER
            unrelated = 0 if handler in goes_on else self.enclosing & ~self.exited  # it leaves because of the error
            paths.append(self.explore(partial(self._resume, interrupted, handler.body), test))
            self.context, self.exited = outer, self.exited & ~unrelated
            for name in _given_constants(handler.body):
                paths[-1].bindings[name] = paths[-1].bindings.get(name, 0) | self.whole_bits(test)
        falls_through = self.merge(paths)
        if node.finalbody:
            self.aged |= body.aged
            if not falls_through:
                self.merge(interrupted)
            falls_through = self.block(node.finalbody) and falls_through
        return falls_through

    def _resume(self, after: list[Path], body: Sequence[ast.stmt]) -> bool:
        reachable = self.merge(after)
        return self.block(body) and reachable

    def _lookups(self, body: Sequence[ast.stmt], errors: set[str], before: int) -> int:
        """The reads whose failure the handlers catch: each of them is a check."""
        kinds: tuple[type[ast.AST], ...] = ()
        if errors & vocabulary.LOOKUP_ERRORS:
            is_one_lookup = len(body) == 1 and body[0] not in self.scope.suspending
            kinds = (Subscript, Call) if is_one_lookup else (Subscript,)
        if len(body) == 1 and any(map(vocabulary.means_absence, errors)):
            kinds += (Call,)
        if "AttributeError" in errors:
            kinds += (Attribute,)
        sources = 0
        for node in syntax.own_nodes(body) if kinds else ():
            if isinstance(node, kinds) and (point := self.facts.points.get(node)):
                sources |= point.bit
        checks = self.close(sources & ~before)
        self.facts.branched |= checks
        return checks

    def _match(self, node: ast.Match) -> bool:
        subject = self.whole(node.subject)
        self.facts.branched |= self.close(subject)
        paths = [self.explore(partial(self._case, node, case, subject), self.close(subject)) for case in node.cases]
        for case, path in zip(node.cases, paths, strict=True):
            self._note_skip(node, case.body, path)
        last = node.cases[-1]
        always_matches = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern and not last.guard
        return self.merge(paths if always_matches else [*paths, self.stay()])

    def _case(self, statement: ast.Match, case: ast.match_case, subject: int) -> bool:
        self.statement = statement
        for part in ast.walk(case.pattern):
            if name := getattr(part, "name", None) or getattr(part, "rest", None):
                self.bind(name, subject)
        if case.guard:
            self.enclosing |= self.test(case.guard)
        return self.block(case.body)


def _given_constants(body: Sequence[ast.stmt]) -> list[str]:
    """A constant that a branch picks for a local stands for the outcome of the test."""
    return [
        target.id
        for node in body
        if type(node) is ast.Assign and len(node.targets) == 1
        if type(target := node.targets[0]) is Name and syntax.is_literal(node.value)
    ]


def _only_waits(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Await) and _is_wait(node.value.value)


def _is_wait(node: ast.expr) -> bool:
    return syntax.last_name(node) in ("sleep", "wait", "checkpoint")
