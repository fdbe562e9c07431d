"""Puts probes into the statements of one function."""

import ast
import sys
from ast import Attribute, Load, Name, Subscript
from collections.abc import Sequence
from itertools import filterfalse
from typing import TypeGuard, get_args

from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.facts import FunctionFacts, SiteFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.plan import SiteKind, Variant
from awaitsan.rewrite.catalog import Catalog, Slot
from awaitsan.rewrite.expressions import ExpressionRewriter
from awaitsan.rewrite.nodes import LEAVE, at, call, copied, is_switched_on, picks_a_copy

Store = ast.Assign | ast.AnnAssign | ast.AugAssign
_STORES = frozenset(get_args(Store))
_UNTOUCHED = frozenset({*syntax.DEFINITIONS, ast.Global, ast.Nonlocal})
_GOES_ON = frozenset({ast.Pass, ast.Return, ast.Continue, ast.Break})  # as a long poll does after its timeout
_COMPOUND = frozenset({ast.Match, *(kind for kind in ast.stmt.__subclasses__() if "body" in kind._fields)})


class FunctionRewriter(ExpressionRewriter):
    def __init__(self, scope: Scope, facts: FunctionFacts, catalog: Catalog, variant: Variant) -> None:
        super().__init__(scope, facts, catalog)
        self.variant = variant

    def rewrite(self) -> None:
        node = self.scope.node
        if isinstance(node, ast.Lambda):
            node.body = self.expression(node.body)
            return
        start = 0 if ast.get_docstring(node, clean=False) is None else 1
        body = self.block(node.body[start:], self.variant.switchable)
        needs_record = self.scope.can_suspend or self.facts.threaded
        if needs_record and (first := next(filterfalse(_is_declaration, node.body[start:]), None)):
            self.statement = first
            body = self._recorded(node, body, first)
        if self.hidden_stores and not any("self" in getattr(part, "names", ()) for part in syntax.own_nodes(node.body)):
            body = [_listed(self.hidden_stores), *body]  # which may not stand before a `nonlocal self`
        node.body = [*node.body[:start], *body]

    def _recorded(self, function: ast.stmt, body: list[ast.stmt], first: ast.stmt) -> list[ast.stmt]:
        """It begins on the line that runs first anyway, and ends on none, so that a tracer sees no other."""
        if self.scope.can_suspend and not self.variant.swaps:
            # Unlike `finally`, this keeps the line of an error that leaves the call, which pdb needs. It is slower.
            record = ast.withitem(at(None, ast.Constant(self.step(function, kind=SiteKind.CALL))))
            return [at(first, ast.Pass()), at(None, ast.With([record], _returning(body)))]
        slot = self.step(function)
        enter: ast.stmt = at(first, ast.Expr(call(slot, "enter", first)))
        if picks_a_copy(body[0]):
            body[0].body.insert(0, enter)
        else:
            body = [at(first, ast.If(is_switched_on(first), [enter], [])) if self.variant.switchable else enter, *body]
        if not self.scope.can_suspend:
            return body
        # With no test around it: after a jump, the return would lose its line number.
        return [at(first, ast.Try(_returning(body), [], [], [unseen(slot, LEAVE)]))]

    def block(self, body: list[ast.stmt], switches: bool) -> list[ast.stmt]:
        """With `switches`, each stretch up to an await comes twice, and a test at its start picks a copy."""
        if not switches:
            return [built for node in body for built in self._probed(node, False)]
        result: list[ast.stmt] = []
        stretch: list[ast.stmt] = []
        for node in body:
            suspends = node in self.scope.suspending
            stands_once = _defines_names(node) or self._goes_on_after_suspending(node)
            if not stands_once:
                stretch.append(node)
            if stands_once or suspends:
                result += self._twice(stretch)
                stretch = []
            if stands_once:
                result += self._probed(node, True)
        return result + self._twice(stretch)

    def _goes_on_after_suspending(self, node: ast.stmt) -> bool:
        """Whether a part of it can run after another has suspended, and so needs a test of its own."""
        suspending = self.scope.suspending
        if node not in suspending or type(node) is not ast.If:
            return node in suspending and type(node) in _COMPOUND
        if not suspending.isdisjoint([node.test, *node.body[:-1], *node.orelse[:-1]]):
            return True
        return any(map(self._goes_on_after_suspending, node.body[-1:] + node.orelse[-1:]))

    def _twice(self, stretch: list[ast.stmt]) -> list[ast.stmt]:
        placed = self.catalog.placed
        probed = self.block(stretch, False)
        if self.catalog.placed == placed:
            return stretch
        first = next(filterfalse(_is_declaration, stretch))
        return [at(first, ast.If(is_switched_on(first), probed, stretch))]

    def _probed(self, node: ast.stmt, switches: bool) -> list[ast.stmt]:
        if type(node) in _UNTOUCHED:
            return [node]
        self.statement = node
        if type(node) in _COMPOUND:
            return [self.compound(node, switches)]
        before: list[ast.stmt] = [at(node, ast.Expr(probe))] if (probe := self._repeat_probe(node, node)) else []
        if _is_store(node):
            return [*before, self._store(node), *self._after(node)]
        if type(node) is ast.Delete:
            before += [at(node, ast.Expr(probe)) for probe in self._variable_probes(node.targets, "delete")]
        return [*before, self.descend(node)]

    def _repeat_probe(self, node: ast.stmt, place: ast.AST) -> ast.expr | None:
        """In a loop, what a statement reads takes the place of what it read in the last round, or is added to it."""
        sources = self.facts.evaluated.get(node, 0) & (self.facts.wanted | self.facts.threaded)
        if not sources:
            return None
        loop = self.facts.repeated[node]
        gathered = sources & self.facts.gathered.get(loop, 0)
        one_round = ast.Pass(lineno=loop.lineno, end_lineno=loop.body[-1].end_lineno)
        site = SiteFacts(one_round if gathered else node, self.statement, "", "", sources, gathered=gathered)
        return call(self.catalog.site(SiteKind.STEP, site), "repeat", place)

    def _after(self, node: Store) -> list[ast.stmt]:
        probes: list[ast.expr] = []
        if dropped := self.facts.dropped.get(node, 0) & (self.facts.wanted | self.facts.threaded):
            probes.append(call(self.step(node, bit=dropped), "drop", node))
        if (kept := self.facts.kept.get(node)) and kept.bit & self.facts.wanted:
            operands = [part for part in syntax.children(kept.node) if isinstance(part, ast.expr)]
            kind = SiteKind.ATTRIBUTE if len(operands) == 1 else SiteKind.CONTAINER
            probes.append(call(self.catalog.site(kind, kept), "kept", node, *operands))
        return [at(node, ast.Expr(probe)) for probe in probes]

    def compound(self, node: ast.stmt, switches: bool) -> ast.stmt:
        built, stored = copied(node), list[ast.expr]()
        match built:
            case ast.If() | ast.While():
                built.test = self._switched(node, built.test, switches)
            case ast.For() | ast.AsyncFor():
                built.iter = self._switched(node, built.iter, switches)
                stored = self._variable_probes([built.target], "stored")
                built.target = self.expression(built.target)
            case ast.With() | ast.AsyncWith():
                built.items, stored = self._items(node, built.items, switches)
            case ast.Try() | ast.TryStar():
                built.handlers = [self._handler(node, handler, switches) for handler in built.handlers]
            case ast.Match():
                built.subject = self._switched(node, built.subject, switches)
                built.cases = [self._case(node, case, switches) for case in built.cases]
        fields = vars(built)
        for name in ("body", "orelse", "finalbody"):
            if fields.get(name):
                fields[name] = self.block(fields[name], switches)
        if stored:
            fields["body"] = [*(at(probe, ast.Expr(probe)) for probe in stored), *fields["body"]]
        return built

    def header(self, node: ast.stmt, header: ast.expr) -> ast.expr:
        built = self.expression(header)
        if _comes_first(header, node) and (probe := self._repeat_probe(node, header)):
            is_tested = isinstance(node, (ast.If, ast.While))
            built = at(probe, ast.BoolOp(ast.Or(), [probe, built])) if is_tested else self.after(probe, built)
        if isinstance(node, ast.AsyncWith):
            return call(self.step(node), "entering", header, built)
        return built

    def _switched(self, node: ast.stmt, header: ast.expr, switches: bool) -> ast.expr:
        built = self.header(node, header)
        if switches and built is not header:
            return at(header, ast.IfExp(is_switched_on(header), built, header))
        return built

    def _items(
        self, node: ast.stmt, items: list[ast.withitem], switches: bool
    ) -> tuple[list[ast.withitem], list[ast.expr]]:
        """Also the probes on the variables that the last one binds. Those of the others come before the next."""
        built: list[ast.withitem] = []
        stored: list[ast.expr] = []
        for item in items:
            manager, target = self._switched(node, item.context_expr, switches), item.optional_vars
            for probe in reversed(stored):
                manager = ast.copy_location(self.after(probe, manager), item.context_expr)
            built.append(ast.withitem(manager, target and self.expression(target)))
            stored = self._variable_probes([target], "stored") if target else []
        return built, stored

    def _handler(self, statement: ast.stmt, handler: ast.ExceptHandler, switches: bool) -> ast.ExceptHandler:
        built, self.statement = copied(handler), statement
        named, probes = syntax.error_names(handler.type), []
        if named <= vocabulary.CATCH_ALL_ERRORS:
            probes = [unseen(self.step(statement), "caught")]
        elif "TimeoutError" in named and type(handler.body[0]) not in _GOES_ON:
            probes = [unseen(self.step(statement), "timed_out")]
        built.body = [*probes, *self.block(handler.body, switches)]
        return built

    def _case(self, statement: ast.stmt, case: ast.match_case, switches: bool) -> ast.match_case:
        built, self.statement = copied(case), statement
        built.guard = case.guard and self.expression(case.guard)
        built.body = self.block(case.body, switches)
        return built

    def _store(self, node: Store) -> ast.stmt:
        if node.value is None:
            return node
        built = copied(node)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        value = self.expression(node.value)
        if len(targets) == 1 and type(targets[0]) is Name and not self.sites_of(targets[0]):
            built.value = value
            return built
        if len(targets) == 1 and (single := self._single_store(node, targets[0], value)):
            rewritten, value = [single[0]], single[1]
        else:
            self._note_known_values(node)
            rewritten = [self.expression(target) for target in targets]
            for probe in self._variable_probes(targets, "update" if isinstance(node, ast.AugAssign) else "write"):
                value = self.then(value, probe)
        vars(built).update({"targets": rewritten} if isinstance(node, ast.Assign) else {"target": rewritten[0]})
        built.value = value
        return built

    def _variable_probes(self, targets: Sequence[ast.expr], probe: str) -> list[ast.expr]:
        names = [leaf for target in targets for leaf in _leaves(target) if type(leaf) is Name]
        sites = [(name, self.sites_of(name).get("variable")) for name in names]
        return [self.variable_probe(name, site, probe) for name, site in sites if site]

    def _note_known_values(self, node: Store) -> None:
        """Where one statement has several targets, a constant or an unchanged local can be loaded once more."""
        if not isinstance(node, ast.Assign):
            return
        bound = {leaf.id for target in node.targets for leaf in _leaves(target) if type(leaf) is Name}
        for target in node.targets:
            for part, value in syntax.side_by_side(target, node.value) or [(target, node.value)]:
                if self.is_steady(value) and getattr(value, "id", None) not in bound:
                    self.known_values[part] = value

    def _single_store(self, node: Store, target: ast.expr, value: ast.expr) -> tuple[ast.expr, ast.expr] | None:
        """One probe sees the value and the target together. Returns both, rewritten."""
        sites = self.sites_of(target)
        if type(target) is Name and "mutate" in sites:
            local = at(target, Name(target.id, Load()))
            return target, call(self.catalog.site(SiteKind.CONTAINER, sites["mutate"]), "augment", value, value, local)
        site = sites.get("attribute") or sites.get("item") or sites.get("variable")
        if site is None:
            return None
        if "augment" in sites:
            return self._augment_across_await(target, value, sites["augment"], site)
        if isinstance(node, ast.AugAssign):
            return self._merge(target, value, site) if syntax.names_items(node) else None
        if type(target) is Name:
            return target, self.variable_probe(target, site, "store", value)
        assert isinstance(target, (Attribute, Subscript))
        operands = [target.value] if isinstance(target, Attribute) else [target.value, target.slice]
        kind = SiteKind.ATTRIBUTE if type(target) is Attribute else SiteKind.CONTAINER
        slot = self.catalog.site(kind, site, self.keeps(*operands))
        rewritten = copied(target)
        rewritten.value = self.again(slot, target.value)
        if type(target) is Attribute and rewritten.value is not target.value:
            self.note_hidden_store(target)
        if type(rewritten) is Subscript:
            rewritten.slice = self.again(slot, rewritten.slice)
        return rewritten, call(slot, "store", value, value, *map(self.expression, operands))

    def _merge(self, target: ast.expr, value: ast.expr, site: SiteFacts) -> tuple[ast.expr, ast.expr] | None:
        """The operand has the keys. It comes after the owner, which must be safe to load again."""
        if type(target) is Name:
            return target, self.variable_probe(target, site, "merge", value)
        if type(target) is Attribute and self.is_steady(target.value):
            return target, call(self.catalog.site(SiteKind.ATTRIBUTE, site), "merge", value, value, target.value)
        return None

    def _augment_across_await(
        self, target: ast.expr, value: ast.expr, read: SiteFacts, write: SiteFacts
    ) -> tuple[ast.expr, ast.expr]:
        rewritten = copied(self.descend(target))
        if type(rewritten) is Name:
            value = self.after(self.variable_probe(rewritten, read, "begin"), value)
        elif type(rewritten) is Attribute:
            rewritten.value = call(self.catalog.site(SiteKind.ATTRIBUTE, read), "begin", target, rewritten.value)
        elif type(rewritten) is Subscript and type(target) is Subscript:
            slot = self.catalog.site(SiteKind.CONTAINER, read, self.keeps(target.slice))
            rewritten.value = call(slot, "begin", target, rewritten.value, rewritten.slice)
            rewritten.slice = self.again(slot, target.slice)
        return rewritten, call(self.catalog.site(SiteKind.STEP, write), "finish", value, value)


def unseen(slot: Slot, probe: str) -> ast.stmt:
    """A probe on no line, which no tracer stops at."""
    return at(None, ast.Expr(call(slot, probe, None)))


def _listed(attributes: list[str]) -> ast.stmt:
    """`if False: self.name = None`, which the compiler drops once it has listed the name for the class."""
    targets: list[ast.expr] = [
        at(None, Attribute(at(None, Name("self", Load())), name, ast.Store())) for name in attributes
    ]
    store = at(None, ast.Assign(targets, at(None, ast.Constant(None))))
    return at(None, ast.If(at(None, ast.Constant(False)), [store], []))


def _returning(body: list[ast.stmt]) -> list[ast.stmt]:
    """With a `return` wherever it can end. Before 3.13, ways that meet at the last probe lose or mix up their lines."""
    last = copied(body[-1])
    if type(last) is ast.If:
        last.body, last.orelse = _returning(last.body), last.orelse and _returning(last.orelse)
    elif type(last) is ast.Try:
        setattr(last, "orelse" if last.orelse else "body", _returning(last.orelse or last.body))
        last.handlers = [copied(handler) for handler in last.handlers]
        for handler in last.handlers:
            handler.body = _returning(handler.body)
    elif isinstance(last, ast.With | ast.AsyncWith) and sys.version_info >= (3, 12):  # 3.11 has these right as they are
        last.body = _returning(last.body)
    elif type(last) is ast.Match:
        last.cases = [ast.match_case(case.pattern, case.guard, _returning(case.body)) for case in last.cases]
    return [*body[:-1], last, at(None, ast.Return())]


def _is_store(node: ast.stmt) -> TypeGuard[Store]:
    return type(node) in _STORES


def _is_declaration(node: ast.stmt) -> bool:
    """Its line never runs."""
    if type(node) is ast.AnnAssign:
        return node.value is None and type(node.target) is Name
    return type(node) in (ast.Global, ast.Nonlocal)


def _comes_first(header: ast.expr, node: ast.stmt) -> bool:
    return not isinstance(node, (ast.With, ast.AsyncWith)) or header is node.items[0].context_expr


def _leaves(target: ast.expr) -> list[ast.expr]:
    if syntax.is_sequence(target):
        return [leaf for item in target.elts for leaf in _leaves(item)]
    return _leaves(target.value) if isinstance(target, ast.Starred) else [target]


def _defines_names(node: ast.stmt) -> bool:
    """Such statements are never copied: declarations must stand once, and copies of definitions would multiply."""
    pending: list[ast.AST] = [node]
    while pending:
        item = pending.pop()
        if type(item) in _UNTOUCHED:
            return True
        pending += [child for child in syntax.children(item) if not isinstance(child, ast.expr)]
    return False
