"""Notes which way a tested amount may move, and still give its test the same outcome."""

import ast
from ast import Call

from awaitsan import plan
from awaitsan.analysis import syntax
from awaitsan.analysis.comparisons import ComparisonFlow
from awaitsan.analysis.facts import SiteFacts
from awaitsan.analysis.state import union

_LESS, _GREATER = (ast.Lt, ast.LtE), (ast.Gt, ast.GtE)


class BoundFlow(ComparisonFlow):
    def note_bound(self, node: ast.If | ast.While, body: plan.Skip) -> None:
        for_true, for_false = (self.close(self._favouring(node.test, outcome)) for outcome in (True, False))
        if for_true | for_false:
            self.facts.bounds[node] = for_true, for_false, body

    def note_returned_amount(self, value: ast.expr) -> None:
        for site in self._reads_as_they_are(value):
            site.flags |= plan.RETURNED_AS_IS

    def _favouring(self, test: ast.expr, outcome: bool) -> int:
        """The sources that can only keep that outcome when they grow."""
        match test:
            case ast.UnaryOp(op=ast.Not()):
                return self._favouring(test.operand, not outcome)
            case ast.BoolOp():
                return union([self._favouring(part, outcome) for part in test.values])
            case ast.Compare(left=left, ops=[order], comparators=[right]) if isinstance(order, _LESS + _GREATER):
                raises_the_left = isinstance(order, _GREATER) == outcome
                return self._terms(left, raises_the_left) | self._terms(right, not raises_the_left)
        return 0

    def _terms(self, amount: ast.expr, are_added: bool) -> int:
        """The reads that are added to it, or those that are taken off. Not a local's, which may be tested again."""
        amount = syntax.unawaited(amount)
        if type(amount) is ast.BinOp and type(amount.op) in (ast.Add, ast.Sub):
            is_a_sum = type(amount.op) is ast.Add
            return self._terms(amount.left, are_added) | self._terms(amount.right, are_added == is_a_sum)
        if not are_added or type(amount) is ast.Name:
            return 0
        getter = self.facts.points.get(amount)
        return union([site.bit for site in self._reads_as_they_are(amount)]) | (getter.bit if getter else 0)

    def _reads_as_they_are(self, amount: ast.expr) -> list[SiteFacts]:
        if type(amount) is Call and syntax.last_name(amount) == "len" and amount.args:
            return [site] if (site := self.facts.sites.get((amount.args[0], "whole"))) else []
        return self.single_reads(amount)
