"""Follows sources through comparisons, and notes what each one asks."""

import ast
from ast import Attribute, Call, Constant, Name

from awaitsan import plan
from awaitsan.analysis import syntax
from awaitsan.analysis.expressions import ExpressionFlow
from awaitsan.analysis.facts import Role, SiteFacts
from awaitsan.analysis.state import union

_SINGLE_READS: tuple[Role, ...] = "attribute", "item", "method", "variable", "reflect"
_EQUALITIES = frozenset({ast.Eq, ast.NotEq, ast.Is, ast.IsNot})
_TESTS_FOR_ZERO = frozenset({(ast.Gt, 0), (ast.Eq, 0), (ast.NotEq, 0), (ast.LtE, 0), (ast.GtE, 1), (ast.Lt, 1)})


class ComparisonFlow(ExpressionFlow):
    def compare(self, node: ast.Compare) -> int:
        left, right = node.left, node.comparators[0]
        if len(node.ops) > 1:
            return self._ranked(node, union([self.value(item) for item in (left, *node.comparators)]))
        if type(node.ops[0]) in (ast.In, ast.NotIn):
            return self._membership(node, left, right)
        sides = []
        for side, other in ((left, right), (right, left)):
            use = plan.COMPARED if _may_be_kept(other) else 0
            by_value = use and type(node.ops[0]) not in (ast.Is, ast.IsNot)
            sides.append(self.operand(side, other, use) if by_value else self.value(side, use))
            self.compared |= self.close(sides[-1]) if use else 0
            if type(side) is Call and side.args and syntax.last_name(side) == "len" and self.scope.can_suspend:
                self.length_bounds.add((syntax.spelling(side.args[0]), ast.dump(other)))
            if type(other) in (Name, Attribute) and type(node.ops[0]) in _EQUALITIES:
                self._note_equated(side, sides[-1], other)
        if self.aged:
            self._validate(left, sides[1])
            self._validate(right, sides[0])
        if syntax.is_none(right):
            self.facts.only_for_none |= self.close(sides[0])
            for site in self.single_reads(left):
                site.flags |= plan.FOR_NONE
        elif type(right) is Constant and (type(node.ops[0]), right.value) in _TESTS_FOR_ZERO:
            self.note_test_of_length(left)
        self.weighed |= 0 if syntax.is_none(right) else sides[0] | sides[1]
        return self._ranked(node, sides[0] | sides[1])

    def _ranked(self, node: ast.Compare, sources: int) -> int:
        self.ranked |= 0 if type(node.ops[0]) in _EQUALITIES else sources
        return sources

    def _note_equated(self, side: ast.expr, sources: int, other: ast.expr) -> None:
        if type(side) is Name and side.id in self.aliases:  # as in `old = self.size` and `old != size`
            text = self.aliases[side.id]
            reads = self.close(sources) & self.reads_of.get(text, 0)
        else:
            sites = self.single_reads(side)
            text, reads = sites[0].text if sites else "", union([site.bit for site in sites])
        if reads:
            key = text, syntax.spelling(other)
            self.equated[key] = self.equated.get(key, 0) | reads

    def single_reads(self, node: ast.expr) -> list[SiteFacts]:
        return [site for role in _SINGLE_READS if (site := self.facts.sites.get((node, role)))]

    def _membership(self, node: ast.Compare, left: ast.expr, right: ast.expr) -> int:
        key = self.value(left)
        self.weighed |= key
        choices = right.elts if syntax.is_sequence(right) else []
        if any(type(item) is Name and _may_be_kept(item) for item in choices):  # as `==` with each
            self.compared |= self.close(key)
        container = self.searched = self.facts.searched[node] = self._searched_in(right)
        base = self.value(right, plan.DEREFERENCED)
        if not self.may_be_container(right):
            return key | base
        bit = self.read(node, "item", "", f"{syntax.spelling(container)}[{syntax.spelling(left)}]", plan.MEMBERSHIP)
        self.membership_tests |= bit
        self.point(node, bit, base, (key,))
        return key | base | bit

    def _searched_in(self, node: ast.expr) -> ast.expr:
        """`table` for `table.keys()` and `list(table)`, in which `in` asks about one key all the same."""
        match node:
            case Call(func=Attribute(value=inner, attr="keys"), args=[], keywords=[]):
                pass
            case Call(func=Name(id="list" | "set" | "tuple") as name, args=[inner], keywords=[]):
                if not self.is_builtin(name):
                    return node
            case _:
                return node
        return self._searched_in(inner) if self.may_be_container(inner) else node

    def _validate(self, fresh: ast.expr, kept: int) -> None:
        """Comparing a version number with its earlier value vouches for everything read with it."""
        earlier = self.reads_of.get(syntax.spelling(fresh), 0) & self.close(kept) & self.aged
        if earlier and type(fresh) is not Call:
            latest = 3 << (earlier.bit_length() - 1 & ~1)
            step = self.read_together.get(latest, len(self.steps))
            if step < len(self.steps) - 1:
                self.validated |= self.steps[step] & ~latest  # that one is checked again only if this runs


def _may_be_kept(operand: ast.expr) -> bool:
    return type(operand) is not Constant and not syntax.last_name(operand).isupper()
