"""Follows sources through the statements of one function."""

import ast
from ast import Attribute, Call, Name, Subscript
from collections.abc import Sequence
from functools import partial

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.facts import FunctionFacts
from awaitsan.analysis.loops import LoopFlow, given_constants, only_waits
from awaitsan.analysis.scopes import Scope
from awaitsan.analysis.state import Path, union

_EFFECTS = frozenset({ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Raise})  # even where they make no test busy


def analyse(scope: Scope) -> FunctionFacts:
    flow = FunctionFlow(scope)
    flow.walk()
    facts = flow.facts
    for site in facts.sites.values() if flow.compared or flow.ranked or flow.numbered else ():
        site.flags |= plan.COMPARED if site.bit & flow.compared else 0
        site.flags |= plan.RANKED if site.bit & flow.ranked else 0
        site.flags |= plan.NUMBERS if site.bit & flow.numbered else 0
    facts.only_asserted = flow.asserted & ~flow.whole_bits(flow.compared & ~flow.ranked)
    facts.only_for_none &= ~(flow.weighed | flow.ranked)
    facts.only_choosing = flow.whole_bits(flow.chosen) & ~flow.whole_bits(facts.returned)
    returned = facts.returned | (flow.chosen if flow.returns_values else 0)
    facts.returned = flow.whole_bits(returned)
    if len(flow.returned_parts) == 1 and not scope.is_generator:
        (parts,) = flow.returned_parts.values()
        in_each = flow.chosen | flow.returned_whole | facts.branched  # a test may have had a say in any
        facts.parts = tuple([flow.whole_bits(part | in_each) for part in parts])
    facts.loosely_returned = facts.returned & ~flow.whole_bits(flow.close(returned))
    if scope.can_suspend:
        flow.note_tested_counts()
        flow.note_gathered()
        facts.calls = {name: calls for name, calls in facts.calls.items() if calls[1] & facts.used}
    facts.wanted = flow.whole_bits(facts.wanted)
    facts.threaded = 0 if type(scope.node) is ast.AsyncFunctionDef else flow.whole_bits(facts.threaded)
    facts.carried = flow.whole_bits(facts.carried)
    return facts


class FunctionFlow(LoopFlow):
    """Each statement method returns whether control can go on to the next statement."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.chosen = 0  # tests that choose between return statements
        self.returns_values = False
        self.asserted = 0
        self.refusing = 0  # `in` tests whose branch raises
        self.returned_parts: dict[int, list[int]] = {}  # of the tuples that it returns, by their length
        self.returned_whole = 0

    def walk(self) -> None:
        if isinstance(self.scope.node, ast.Lambda):
            self.facts.returned |= self.value(self.scope.node.body)
        else:
            self.note_retry(self.scope.node, self.scope.node.decorator_list)
            self.block(self.scope.node.body)
            self._note_refusals()
            self.note_spared_stores()

    def _note_refusals(self) -> None:
        """A finder that raises for a missing key tells its caller about that key either way."""
        for site in self.facts.sites.values() if self.refusing else ():
            if site.bit & self.refusing and self.reads_of[site.text] & self.facts.returned:
                self.facts.returned |= site.bit

    def block(self, body: Sequence[ast.stmt]) -> bool:
        falls_through = True
        for node in body:
            self.statement = node
            if self.loop or type(node) is ast.While:
                self.note_repeated(node, body)
            falls_through = self._statement(node) and falls_through
        return falls_through

    def _statement(self, node: ast.stmt) -> bool:
        if (self.enclosing or self.exited) and type(node) in _EFFECTS:
            self.note_effect(self.guards, is_busy=False)
        if type(node) is ast.Assign:
            if type(target := node.targets[0]) is Name and target.id.startswith(syntax.PYTEST_TEMPORARY):
                self._note_asserted(node.value)
            else:
                self.assign_all(node.targets, node.value)
            return True
        if type(node) is ast.If:
            return self._if(node)
        if type(node) is ast.Return:
            self._return(node.value)
            self.returns_values |= not syntax.is_none(node.value)
            self.choosers |= self.enclosing
            self.chosen |= self.choosers
            self.exited |= self.enclosing
            return False
        match node:
            case ast.Expr():
                self.value(node.value)
                self._note_guard(node.value.value if type(node.value) is ast.Await else node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                self.assign_all([node.target], value)
            case ast.AugAssign():
                self.augment(node)
            case ast.Raise():
                self.used(self.value(node.exc) | self.value(node.cause))
                self.exited |= self.enclosing
                return False
            case ast.Break() | ast.Continue():
                self.leave_round(breaks=type(node) is ast.Break)
                return False
            case ast.While() | ast.For() | ast.AsyncFor():
                self.nest(node)
            case ast.With() | ast.AsyncWith():
                return self._with(node)
            case ast.Try() | ast.TryStar():
                return self._try(node)
            case ast.Match():
                return self._match(node)
            case ast.Assert():
                self._assert(node.test)
            case ast.Delete():
                for target in node.targets:
                    self._delete(target)
                    self.note_fallible(target)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.bind(node.name, self.closure(node))
        return True

    def _assert(self, test: ast.expr) -> None:
        outer = self.context
        self.context |= plan.ASSERTED
        self._note_asserted(test)
        self.context = outer

    def _note_asserted(self, test: ast.expr) -> None:
        """An assert checks again, but governs nothing."""
        before = self.seen
        self.facts.branched |= self.close(self.value(test))
        self.asserted |= self.seen & ~before

    def _return(self, value: ast.expr | None) -> None:
        if value is not None and (items := syntax.items_of(value)):
            parts = self.returned_parts.setdefault(len(items), [0] * len(items))
            for index, item in enumerate(items):
                parts[index] |= self.value(item)
            self.facts.returned |= union(parts)
        else:
            self.returned_whole |= self.value(value) | (self.deciders_of(value.id) if type(value) is Name else 0)
            self.facts.returned |= self.returned_whole
            if value is not None:
                self.note_returned_amount(value)

    def _note_guard(self, work: ast.expr) -> None:
        """What follows `check_quota()` relies on it, as on `if over_quota(): raise`."""
        if type(work) is Call and vocabulary.is_a_guard(syntax.last_name(work)) and work in self.facts.points:
            test = self.close(self.facts.points[work].bit)
            self.facts.branched |= test
            self.exited |= test

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            for item in target.elts:
                self._delete(item)
        elif self.write(target, 0) is None and type(target) is Name:
            self.bind(target.id, 0)

    def _if(self, node: ast.If) -> bool:
        test = self.test(node.test)
        paths = [self.branch(node.body, test), self.branch(node.orelse, test)]
        if type(node.body[-1]) is ast.Raise and vocabulary.is_a_guard(self.scope.name) and _tests_a_limit(node.test):
            self.facts.returned |= test
        self.refusing |= test & self.membership_tests if type(node.body[-1]) is ast.Raise else 0
        if test & self.ranked and self.scope.can_suspend:
            self.note_bound(node, self._lines_of(node, node.body, paths[0]))
        self._note_skip(node, node.body, paths[0])
        self._note_skip(node, node.orelse, paths[1])
        falls_through = self.merge(paths)
        if paths[0].falls_through and paths[1].falls_through:
            self.note_outcome(node.body + node.orelse, test, lasts=not node.orelse)
            if self.blanks:
                self._note_filled(node.test, test, paths[0].bindings.keys() ^ paths[1].bindings.keys())
            if test and self._waits_or_checks_on(node):
                self.exited &= ~test
            if test and not node.orelse and node in self.scope.suspending:
                self.waits |= test
                self.exited &= ~test  # if its branch leaves at all, that is on other grounds, after the wait
                self.facts.wait_lines[test] = node.lineno, node.end_lineno or node.lineno
        return falls_through

    def _waits_or_checks_on(self, node: ast.If) -> bool:
        """Its branch only waits, and an `elif` that may leave has a test of its own."""
        match node.orelse:
            case [ast.If(orelse=[])]:
                return all(map(only_waits, node.body))
        return False

    def _note_skip(self, statement: ast.stmt, branch: list[ast.stmt], path: Path) -> None:
        if branch:
            _, last, until = skip = self._lines_of(statement, branch, path)
            if until > last:
                self.facts.skips.add(skip)

    def _lines_of(self, statement: ast.stmt, branch: list[ast.stmt], path: Path) -> plan.Skip:
        until = (statement if path.falls_through else self.scope.node).end_lineno or 0
        return branch[0].lineno, branch[-1].end_lineno or 0, until

    def _note_filled(self, condition: ast.expr, test: int, names: set[str]) -> None:
        """After `found = None` and `if key in cache: found = ...`, whether it is None tells how that test went."""
        for name in self.blanks & names:
            is_a_default = name in syntax.tested_for_none(condition)
            self.bind(f"{name}?", 0 if is_a_default else self.deciders_of(name) | test)

    def _with(self, node: ast.With | ast.AsyncWith) -> bool:
        outer, suppressed = self.context, set[str]()
        managers = [self.value(item.context_expr, plan.DEREFERENCED) for item in node.items]
        entered = self.header(node, union(managers))
        for item, sources in zip(node.items, managers, strict=True):
            if item.optional_vars:
                own = self.facts.points.get(item.context_expr)
                self.assign(item.optional_vars, self.derived(sources) | entered | (own.bit if own else 0), None)
            arguments = getattr(item.context_expr, "args", ())
            given_names = self.scope.errors_in(*arguments) - vocabulary.CATCH_ALL_ERRORS
            suppresses = syntax.last_name(item.context_expr) == "suppress"
            if named := tuple(name for name in sorted(given_names) if suppresses or vocabulary.is_an_error(name)):
                self.facts.handlers[item] = node.lineno, node.end_lineno or 0, named, ()
            if suppresses:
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
        errors = self.scope.errors_in(*[handler.type for handler in node.handlers])
        outer = self.context
        goes_on = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
        takes_all = any(syntax.error_names(handler.type) & vocabulary.CATCH_ALL_ERRORS for handler in goes_on)
        if named := errors - vocabulary.CATCH_ALL_ERRORS | ({"*"} if takes_all else set()):
            again = sorted(self.scope.errors_in(*[handler.type for handler in node.handlers if _raises_again(handler)]))
            self.facts.handlers[node] = node.lineno, node.body[-1].end_lineno or 0, tuple(sorted(named)), tuple(again)
        if errors & vocabulary.TOLERATED_ERRORS:
            self.context |= plan.CAUGHT
        before = self.seen
        body = self.branch(node.body, 0)
        self.context = outer
        test = self._lookups(node.body, errors, before)
        if not body.falls_through:
            self._note_fallback(test)
        paths = [self.explore(partial(self._resume, [body], node.orelse), test)]
        interrupted = [self.stay(), Path(body.bindings, body.aged, 0, True)]
        failed = [self.stay(), Path(_left_by_a_failure(node.body, body.bindings), body.aged, 0, True)]
        for handler in node.handlers:
            self.context |= plan.IN_HANDLER
            unrelated = 0 if handler in goes_on else self.enclosing & ~self.exited  # it leaves because of the error
            paths.append(self.explore(partial(self._resume, failed, handler.body), test))
            self.context, self.exited = outer, self.exited & ~unrelated
            for name in given_constants(handler.body):
                paths[-1].bindings[name] = paths[-1].bindings.get(name, 0) | self.whole_bits(test)
        falls_through = self.merge(paths)
        if node.finalbody:
            self.aged |= body.aged
            if not falls_through:
                self.merge(interrupted)
            self.context |= plan.IN_FINALLY
            falls_through = self.block(node.finalbody) and falls_through
            self.context = outer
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
        self.weighed |= subject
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


def _raises_again(handler: ast.ExceptHandler) -> bool:
    """On every way through it."""
    last = handler.body[-1]
    is_the_same = type(last) is ast.Raise and (last.exc is None or syntax.spelling(last.exc) == handler.name)
    return is_the_same and not syntax.Nodes(handler.body[:-1]).of(ast.Return, ast.Raise, ast.Continue, ast.Break)


def _left_by_a_failure(body: list[ast.stmt], bindings: dict[str, int]) -> dict[str, int]:
    """A lone call that has failed has put nothing into its object."""
    if len(body) == 1 and isinstance(body[0], (ast.Expr, ast.Return, ast.Assign)):
        return {name: sources for name, sources in bindings.items() if "." not in name}
    return bindings


def _tests_a_limit(test: ast.expr) -> bool:
    """And no state, as nearly every method of a mature client does with `require_open()`."""
    return any(isinstance(part, (ast.Lt, ast.LtE, ast.Gt, ast.GtE)) for part in ast.walk(test))
