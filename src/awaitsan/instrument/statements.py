"""Puts probes into the statements of one function."""

import ast
import copy
from typing import Any

from awaitsan.analysis import syntax
from awaitsan.analysis.facts import Access
from awaitsan.analysis.scopes import is_new_container
from awaitsan.instrument import guards
from awaitsan.instrument.catalog import at, call, has_probes, member
from awaitsan.instrument.expressions import ExpressionRewriter, Mode

_STORES = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete)
_UNTOUCHED = (*syntax.DEFINITIONS, ast.Global, ast.Nonlocal)
_HEADERS = ("test", "iter", "subject")
_SWITCH = guards.any_of(guards.live("on"))
_MOST_GUARDS_WITHOUT_COPY = 2


class FunctionRewriter(ExpressionRewriter):
    def rewrite(self) -> None:
        node = self.scope.node
        if isinstance(node, ast.Lambda):
            node.body = self.expression(node.body)
            return
        start = 0 if ast.get_docstring(node, clean=False) is None else 1
        body = self.block(node.body[start:], switches=True)
        if body and self.facts.wanted >> 2 * len(self.facts.parameters):
            # With no test around it: after a jump, the return would lose its line number.
            body = [self.finally_run(body, at(None, ast.Expr(call(self.function, "leave", None))))]
        node.body = [*node.body[:start], *body]

    def finally_run(self, body: list[ast.stmt], last: ast.stmt) -> ast.stmt:
        return at(None, ast.Try(body, [], [], [last]))

    def only_if(self, guard: guards.Guard, body: list[ast.stmt], place: ast.AST | None) -> ast.stmt:
        return at(place, ast.If(self.test(guards.any_of(guard), place), body, []))

    def block(self, body: list[ast.stmt], switches: bool) -> list[ast.stmt]:
        """With `switches`, each stretch up to an await comes twice, and a test at its start picks the cheaper copy."""
        if not switches:
            return [built for node in body for built in self.probed(node, False)]
        result: list[ast.stmt] = []
        stretch: list[ast.stmt] = []

        def flush() -> None:
            if stretch:
                result.extend(self._twice(list(stretch)))
                stretch.clear()

        for node in body:
            suspends = id(node) in self.scope.suspending
            if _defines_names(node) or (suspends and (hasattr(node, "body") or isinstance(node, ast.Match))):
                flush()
                result += self.probed(node, True)
            else:
                stretch.append(node)
                if suspends:
                    flush()
        flush()
        return result

    def _twice(self, stretch: list[ast.stmt]) -> list[ast.stmt]:
        place = stretch[0]
        self.guarded_reads.clear()
        probed = self.block(stretch, False)
        if not has_probes(probed):
            return probed
        if self.variant.switchable:
            return [at(place, ast.If(self.test(_SWITCH, place), probed, stretch))]
        suspends = id(stretch[-1]) in self.scope.suspending
        is_costly = self.scope.holds_windows and (suspends or self.guarded_reads)
        if len(self.guarded_reads) <= _MOST_GUARDS_WITHOUT_COPY and not is_costly:
            return probed
        # Only an await makes a task's windows stale, so one test at the start serves for all reads up to it.
        with self.quietly(stretch[-1] if suspends else None):
            quiet = self.block(stretch[:-1], False)
            quiet_before_last = len(quiet)
            quiet += self.block(stretch[-1:], False)
        if not self.scope.holds_windows:
            return [at(place, ast.If(self.test(guards.any_of(guards.live("careful")), place), probed, quiet))]
        extent = Access(place, place, "", "", data=stretch[-1].end_lineno or place.lineno)  # type: ignore[arg-type]
        site = self.catalog.site("stretch", self.function, extent)
        reasons = [guards.live("alerted")]
        # Windows that are open must be replaced or dropped on every run, or they would be misjudged.
        inside = [id(node) for node in syntax.own_nodes(stretch)]
        if any(self.facts.dropped.get(address, 0) & self.facts.wanted for address in inside):
            reasons.append(guards.has_windows(self.function))
        elif not self.facts.repeated.isdisjoint(inside):
            reasons.append(guards.awake(site) + guards.has_windows(self.function))
        probed.insert(0, self.only_if(guards.awake(site), [at(place, ast.Expr(call(site, "begin", place)))], place))
        if suspends and not self.variant.ordered:  # an earlier statement or a callee may have opened a window
            last = stretch[-1]
            pause = at(last, ast.Expr(call(self.step("step", last, "pause"), "pause", last)))
            quiet.insert(quiet_before_last, self.only_if(guards.live("attentive"), [pause], last))
        is_due: ast.expr = call(site, "turn", place)
        if not suspends:  # those that end in an await are enough to time the nap
            is_due = at(place, ast.BoolOp(ast.And(), [self.test(guards.any_of(guards.awake(site)), place), is_due]))
        is_needed = _either(is_due, self.test(guards.any_of(*reasons), place))
        return [at(place, ast.If(is_needed, probed, quiet))]

    def _deafen(self, place: ast.stmt) -> list[ast.stmt]:
        """`live.stop_listening()`, without the cost of a call."""
        live = self.catalog.shared("live")
        values = {"listening": at(place, ast.Constant(False)), "careful": member(live, "alerted", place)}
        return [
            at(place, ast.Assign([member(live, name, place, ast.Store())], value)) for name, value in values.items()
        ]

    def probed(self, node: ast.stmt, switches: bool) -> list[ast.stmt]:
        if isinstance(node, _UNTOUCHED):
            return [node]
        self.statement = node
        if hasattr(node, "body") or isinstance(node, ast.Match):
            return [self.compound(node, switches)]
        before = self._before(node)
        if not isinstance(node, _STORES):
            return [*before, self.descend(node, Mode.UNDECIDED)]
        return [*before, self._store(node), *self._after(node)]

    def _gate_probe(self, node: ast.stmt, place: ast.AST) -> tuple[ast.expr, ast.expr] | None:
        """The test and the call that come before the statement's own reads, if it has any that matter."""
        sources = self.facts.evaluated.get(id(node), 0)
        if self.is_quiet or not self.scope.holds_windows or not sources & self.relevant:
            return None
        gate = self.gate(node)
        probe, reasons = "begin", [guards.awake(gate)]
        if id(node) in self.facts.repeated and sources & self.facts.wanted:
            probe, reasons = "again", [*reasons, guards.has_windows(gate)]
        return self.test(guards.any_of(*reasons), place), call(gate, probe, place)

    def _before(self, node: ast.stmt) -> list[ast.stmt]:
        if (found := self._gate_probe(node, node)) is None:
            return []
        return [at(node, ast.If(found[0], [at(node, ast.Expr(found[1]))], self._deafen(node)))]

    def _after(self, node: ast.stmt) -> list[ast.stmt]:
        after: list[ast.stmt] = []
        if not self.is_quiet and (dropped := self.facts.dropped.get(id(node), 0) & self.facts.wanted):
            after.append(at(node, ast.Expr(call(self.step("step", node, "drop", dropped), "drop", node))))
        if not self.is_quiet and (kept := self.facts.kept.get(id(node))) and kept.bit & self.facts.paired:
            operands: list[Any] = syntax.children(kept.node)
            kind, probe = ("attribute", "read") if len(operands) == 1 else ("container", "item")
            after.append(at(node, ast.Expr(call(self.site(kind, kept), probe, node, *operands))))
        match node:
            case ast.Assign(targets=[ast.Name() as target]) | ast.AnnAssign(target=ast.Name() as target):
                is_changed = target.id in self.scope.mutated and target.id not in self.scope.private
                if is_changed and is_new_container(node.value):
                    name = at(node, ast.Name(target.id, ast.Load()))
                    born = at(node, ast.Expr(call(self.step("step", node, "born"), "born", node, name)))
                    after.append(self.only_if(guards.live("boxes"), [born], node))
        return after

    def compound(self, node: Any, switches: bool) -> ast.stmt:
        built = copy.copy(node)
        for name in _HEADERS:
            if (header := getattr(node, name, None)) is not None:
                setattr(built, name, self._switched(header, self.header(node, header), switches))
        if isinstance(node, ast.For | ast.AsyncFor):
            built.target = self.expression(node.target)
        if isinstance(node, ast.With | ast.AsyncWith):
            built.items = [
                ast.withitem(
                    self._switched(item.context_expr, self.header(node, item.context_expr), switches),
                    item.optional_vars and self.expression(item.optional_vars),
                )
                for item in node.items
            ]
        for name in ("handlers", "cases"):
            if hasattr(node, name):
                setattr(built, name, [self._clause(node, item, switches) for item in getattr(node, name)])
        for name in ("body", "orelse", "finalbody"):
            if hasattr(node, name):
                setattr(built, name, self.block(getattr(node, name), switches))
        return built  # type: ignore[no-any-return]

    def header(self, node: ast.stmt, header: ast.expr) -> ast.expr:
        built = self.expression(header)
        is_first = not isinstance(node, ast.With | ast.AsyncWith) or header is node.items[0].context_expr
        if is_first and (found := self._gate_probe(node, header)):
            # Not `and`: 3.12 shows a tracer the line again if a jump lands right after a call.
            probe = at(header, ast.IfExp(*found, at(header, ast.Constant(None))))
            built = _either(probe, built) if isinstance(node, ast.If | ast.While) else self.after(probe, built)
        if isinstance(node, ast.AsyncFor | ast.AsyncWith):
            return call(self.step("step", header, "pause"), "pause", header, built)
        return built

    def _switched(self, header: ast.expr, built: ast.expr, switches: bool) -> ast.expr:
        is_switched = switches and self.variant.switchable and has_probes([built])
        return self.choice(_SWITCH, built, header, header) if is_switched else built

    def _clause(self, statement: ast.stmt, clause: Any, switches: bool) -> Any:
        built = copy.copy(clause)
        self.statement = statement
        if getattr(clause, "guard", None) is not None:
            built.guard = self.expression(clause.guard)
        built.body = self.block(clause.body, switches)
        return built

    def _store(self, node: Any) -> ast.stmt:
        targets = [item for target in getattr(node, "targets", None) or [node.target] for item in _leaves(target)]
        self._note_known_values(node, targets)
        if not any(map(self.own_guards, targets)):
            return self._store_as(node, targets, Mode.UNDECIDED)
        tested = guards.NEVER.union(*map(self.guards_below, [*targets, *filter(None, [getattr(node, "value", None)])]))
        tested |= self._when_opening(node)
        if guards.is_unconditional(tested):
            return self._store_as(node, targets, Mode.UNDECIDED)
        probed, light = self._store_as(node, targets, Mode.PROBED), self._store_as(node, targets, Mode.LIGHT)
        return at(node, ast.If(self.test(tested, node), [probed], [light]))

    def _when_opening(self, node: ast.stmt) -> guards.Guards:
        """In `old, self.x = self.x, new`, the store's guards are tested before the read has opened its window."""
        if self.is_quiet or not self.facts.evaluated.get(id(node), 0) & self.relevant:
            return guards.NEVER
        if not self.scope.holds_windows:
            return guards.any_of(guards.live("listening"))
        reads = (access for part in syntax.own_nodes([node]) for access in self.accesses_of(part).items())
        own = [self.guard_for(access, role) for role, access in reads if access.bit & self.relevant]
        return guards.any_of(guards.awake(self.gate(node))).union(*own)

    def _note_known_values(self, node: ast.stmt, targets: list[ast.expr]) -> None:
        """Where one statement has several targets, a constant or an unchanged local can be loaded once more."""
        if not isinstance(node, ast.Assign):
            return
        bound = {target.id for target in targets if isinstance(target, ast.Name)}
        for target in node.targets:
            for part, value in syntax.side_by_side(target, node.value) or [(target, node.value)]:
                if self.is_pure(value) and getattr(value, "id", None) not in bound:
                    self.known_values[id(part)] = value

    def _store_as(self, node: Any, targets: list[ast.expr], mode: Mode) -> ast.stmt:
        built = copy.copy(node)
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return node
        if not isinstance(node, ast.Delete):
            built.value = self.expression(node.value, mode)
        outer = getattr(node, "targets", None) or [node.target]
        if mode is not Mode.LIGHT and len(outer) == 1 and (single := self._single_store(node, outer[0], built, mode)):
            rewritten = [single]
        else:
            rewritten = [self.expression(target, mode) for target in outer]
            variables = [(item, found) for item in targets if (found := self.accesses_of(item).get("variable"))]
            for target, access in variables if mode is not Mode.LIGHT else ():
                if isinstance(node, ast.Delete):
                    probe = at(node, ast.Expr(self.variable_probe(target, access, "delete")))  # type: ignore[arg-type]
                    return at(node, ast.If(at(node, ast.Constant(True)), [probe, node], []))
                verb = "update" if isinstance(node, ast.AugAssign) else "write"
                built.value = self.then(built.value, self.variable_probe(target, access, verb))  # type: ignore[arg-type]
        if hasattr(node, "targets"):
            built.targets = rewritten
        else:
            built.target = rewritten[0]
        return built  # type: ignore[no-any-return]

    def _single_store(self, node: ast.stmt, target: Any, built: Any, mode: Mode) -> ast.expr | None:
        """One probe sees the value and the target together. Returns the new target, and changes `built.value`."""
        accesses = self.accesses_of(target)
        access = accesses.get("attribute") or accesses.get("item") or accesses.get("variable")
        if access is None or isinstance(node, ast.Delete):
            return None
        if "augment" in accesses:
            return self._augment_across_await(target, built, accesses["augment"], access)
        if isinstance(node, ast.AugAssign) or not self.own_guards(target):
            return None
        if isinstance(target, ast.Name):
            built.value = call(
                self.site("attribute", access), "store", node, built.value, self.holder_of(target, access)
            )
            return target
        operands = [target.value] if isinstance(target, ast.Attribute) else [target.value, target.slice]
        site = self.site("attribute" if len(operands) == 1 else "container", access, self.keeps(*operands))
        built.value = call(site, "store", built.value, built.value, *(self.expression(item, mode) for item in operands))
        rewritten = copy.copy(target)
        rewritten.value = self.again(target.value)
        if isinstance(target, ast.Subscript):
            rewritten.slice = self.again(target.slice)
        return rewritten  # type: ignore[no-any-return]

    def _augment_across_await(self, target: Any, built: Any, read: Access, write: Access) -> ast.expr:
        rewritten = self.descend(target, Mode.UNDECIDED)
        if isinstance(target, ast.Name):
            built.value = self.after(self.variable_probe(target, read, "begin"), built.value)
        elif isinstance(target, ast.Attribute):
            rewritten.value = call(self.site("attribute", read), "begin", target, rewritten.value)
        else:
            site = self.site("container", read, self.keeps(target.slice))
            rewritten.value = call(site, "begin", target, rewritten.value, rewritten.slice)
            rewritten.slice = self.again(target.slice)
        built.value = call(self.site("step", write), "finish", built.value, built.value)
        return rewritten  # type: ignore[no-any-return]


def _either(left: ast.expr, right: ast.expr) -> ast.expr:
    return at(left, ast.BoolOp(ast.Or(), [left, right]))


def _leaves(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        return [leaf for item in target.elts for leaf in _leaves(item)]
    return _leaves(target.value) if isinstance(target, ast.Starred) else [target]


def _defines_names(node: ast.stmt) -> bool:
    """Such statements are never copied: declarations must stand once, and copies of definitions would multiply."""
    pending: list[ast.AST] = [node]
    while pending:
        item = pending.pop()
        if isinstance(item, _UNTOUCHED):
            return True
        pending += [child for child in syntax.children(item) if not isinstance(child, ast.expr)]
    return False
