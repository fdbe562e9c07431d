"""The further probes of the modes that track the order of actors."""

import ast
from typing import Any

from awaitsan.analysis import syntax, vocabulary
from awaitsan.backends.primitives import METHOD_NAMES
from awaitsan.instrument.catalog import at, call
from awaitsan.instrument.expressions import Mode
from awaitsan.instrument.statements import FunctionRewriter

_NEVER_MUTABLE = vocabulary.INSPECTORS | {
    "len",
    "bool",
    "int",
    "float",
    "str",
    "bytes",
    "repr",
    "hasattr",
    "any",
    "all",
}


class OrderedRewriter(FunctionRewriter):
    def descend(self, node: Any, mode: Mode) -> Any:
        built = super().descend(node, mode)
        if _is_synchronising(node):
            site = self.step("order", node, node.func.attr)
            built.func.value = call(site, "calling", node.func.value, built.func.value)
            if built.args and not isinstance(built.args[-1], ast.Starred) and not self.is_pure(node.args[-1]):
                built.args[-1] = call(site, "sending", node.args[-1], built.args[-1])
        return built

    def finish(self, node: ast.expr, built: Any, mode: Mode) -> ast.expr:
        built = super().finish(node, built, mode)
        if isinstance(node, ast.Await):
            inner: Any = node.value
            if _is_synchronising(inner):
                built = call(self.step("order", inner, inner.func.attr), "resumed", node, built)
            if self.variant.lingers:
                return at(node, ast.Await(call(self.step("order", node), "linger", node, built)))
        elif _is_synchronising(node):
            return call(self.step("order", node, syntax.last_name(node)), "called", node, built)
        elif _makes_an_object(node) and not self._is_thrown_away(node):
            return call(self.step("birth", node), "born", node, built)
        return built  # type: ignore[no-any-return]

    def _is_thrown_away(self, node: ast.expr) -> bool:
        """Or awaited or tested, which is all that is done with it."""
        statement = self.statement
        value = getattr(statement, "value", None)
        if isinstance(value, ast.Await) and node is value.value:
            return True
        return node is (value if isinstance(statement, ast.Expr) else getattr(statement, "test", None))

    def header(self, node: ast.stmt, header: ast.expr) -> ast.expr:
        built = super().header(node, header)
        if isinstance(node, ast.With | ast.AsyncWith | ast.AsyncFor):
            return call(self._site_of(node, header), "calling", header, built)
        return built

    def compound(self, node: Any, switches: bool) -> ast.stmt:
        built: Any = super().compound(node, switches)
        if isinstance(node, ast.AsyncFor):
            for block in (built.body, built.orelse):  # the end of a stream is a message too
                block.insert(0, self._probe_line(node, node.iter, "entered"))
        elif isinstance(node, ast.With | ast.AsyncWith):
            for item in reversed(node.items):
                inside = self.finally_run(built.body, self._probe_line(node, item.context_expr, "exiting"))
                built.body = [self._probe_line(node, item.context_expr, "entered"), inside]
        return built  # type: ignore[no-any-return]

    def _site_of(self, node: ast.stmt, header: ast.expr) -> int:
        return self.step("order", header, "__anext__" if isinstance(node, ast.AsyncFor) else "__enter__")

    def _probe_line(self, node: ast.stmt, header: ast.expr, probe: str) -> ast.stmt:
        return at(None, ast.Expr(call(self._site_of(node, header), probe, None)))


def _is_synchronising(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in METHOD_NAMES


def _makes_an_object(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return syntax.last_name(node) not in _NEVER_MUTABLE
    return isinstance(node, syntax.DISPLAYS) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
