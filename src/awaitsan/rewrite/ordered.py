"""The further probes of the modes that follow awaits and synchronisation: predict, provoke, strict and twice."""

import ast
from typing import TypeGuard

from awaitsan.analysis import syntax
from awaitsan.analysis.facts import Role, SiteFacts
from awaitsan.backends.primitives import METHOD_NAMES
from awaitsan.plan import SiteKind
from awaitsan.rewrite.catalog import Slot
from awaitsan.rewrite.nodes import at, call, copied
from awaitsan.rewrite.statements import FunctionRewriter, unseen


class OrderedRewriter(FunctionRewriter):
    def rewrite(self) -> None:
        self._slots: dict[int, Slot] = {}  # by the id of a call or a header
        super().rewrite()

    def _slot(self, node: ast.expr, label: str) -> Slot:
        if id(node) not in self._slots:
            self._slots[id(node)] = self.step(node, label, kind=SiteKind.ORDER)
        return self._slots[id(node)]

    def call(self, node: ast.Call, built: ast.Call, sites: dict[Role, SiteFacts]) -> ast.expr:
        if not _is_synchronising(node):
            return super().call(node, built, sites)
        slot, built = self._slot(node, syntax.last_name(node)), copied(built)
        assert isinstance(built.func, ast.Attribute) and isinstance(node.func, ast.Attribute)
        built.func = method = copied(built.func)
        method.value = call(slot, "calling", node.func.value, method.value)
        if node.args and not isinstance(node.args[-1], ast.Starred) and not self.is_steady(node.args[-1]):
            built.args = [*built.args[:-1], call(slot, "sending", node.args[-1], built.args[-1])]
        return call(slot, "called", node, super().call(node, built, sites))

    def operation(self, node: ast.expr, built: ast.expr, sites: dict[Role, SiteFacts]) -> ast.expr:
        if isinstance(node, ast.Await) and isinstance(built, ast.Await):
            return self._await(node, copied(built))
        return super().operation(node, built, sites)

    def _await(self, node: ast.Await, built: ast.Await) -> ast.expr:
        slot = self._slot(node, "await")
        built.value = call(slot, "pause", node.value, built.value)
        result: ast.expr = built
        if _is_synchronising(node.value):
            result = call(self._slot(node.value, ""), "called", node, result)
        return at(node, ast.Await(call(slot, "linger", node, result))) if self.variant.lingers else result

    def header(self, node: ast.stmt, header: ast.expr) -> ast.expr:
        built = super().header(node, header)
        if isinstance(node, (ast.AsyncWith, ast.AsyncFor)):
            built = call(self._block_slot(node, header), "pause", header, built)
        if isinstance(node, (ast.With, ast.AsyncWith, ast.AsyncFor)):
            return call(self._block_slot(node, header), "calling", header, built)
        return built

    def compound(self, node: ast.stmt, switches: bool) -> ast.stmt:
        built = super().compound(node, switches)
        if isinstance(node, ast.AsyncFor) and isinstance(built, ast.AsyncFor):
            entered = unseen(self._block_slot(node, node.iter), "entered")
            built.body, built.orelse = [entered, *built.body], [entered, *built.orelse]  # the end is a message too
        elif isinstance(node, (ast.With, ast.AsyncWith)) and isinstance(built, (ast.With, ast.AsyncWith)):
            for item in reversed(node.items):
                slot = self._block_slot(node, item.context_expr)
                exiting = at(node, ast.Expr(call(slot, "exiting", node)))  # on the line that runs next anyway
                built.body = [unseen(slot, "entered"), at(None, ast.Try(built.body, [], [], [exiting]))]
        return built

    def _block_slot(self, node: ast.stmt, header: ast.expr) -> Slot:
        if -id(header) not in self._slots:  # the header may be a call with a slot of its own
            label = "__anext__" if isinstance(node, ast.AsyncFor) else "__enter__"
            self._slots[-id(header)] = self.step(header, label, kind=SiteKind.ORDER)
        return self._slots[-id(header)]


def _is_synchronising(node: ast.expr) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in METHOD_NAMES
