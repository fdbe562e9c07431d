"""Marks, in test code, each call that can be doubled and each fake.

A marked call stays as it was, beside a branch that only an experiment takes.
"""

import ast
import copy
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from awaitsan.analysis import syntax
from awaitsan.analysis.syntax import Node

CALLS = "@awaitsan"  # no name of the program's can be spelt so
_SET_UP = frozenset({"asyncSetUp", "setUp", "setup_method", "setUpAsync"})
_NOT_WORK = frozenset({"sleep", "wait", "checkpoint", "wait_all_tasks_blocked", "timeout", "Lock", "TaskGroup"})
_NOT_WORK |= {"create_task_group", "open_nursery"}
_RUNNER = re.compile(r"(asyncio|uvloop)\.(.*\.)?run|(.*\.)?run_until_complete")
_OWN_RUNNER = re.compile(r"(self\.)?_?(a?run|run_(async|sync|coro|coroutine)|async_run|sync)")  # a suite's helper
_BOUND_TO_ITS_FRAME = (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)


def mark(tree: ast.Module, path: str, patterns: Sequence[str]) -> None:
    """`patterns` are those of pytest's `python_functions`."""
    for function, is_caller in _functions(tree.body, False, patterns):
        if is_caller:
            marker = _Calls(path, isinstance(function, ast.FunctionDef))
            function.body = [built for node in function.body for built in marker.statements(node)]
        elif isinstance(function, ast.AsyncFunctionDef):
            start = ast.get_docstring(function, clean=False) is not None
            place = function.body[min(start, len(function.body) - 1)]
            name = ast.Constant(f"{function.name} ({path}:{function.lineno})")
            first = _call("called", name) if _can_suspend(function) else ast.Await(_call("as_if_real", name))
            function.body.insert(start, _placed(ast.Expr(first), place))
    opening = len(list(takewhile(_must_come_first, tree.body)))
    if opening < len(tree.body):
        importing = ast.ImportFrom("awaitsan.integrations.twice", [ast.alias("calls", CALLS)], 0)
        tree.body.insert(opening, _placed(importing, tree.body[opening]))


def _must_come_first(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or getattr(node, "module", "") == "__future__"


def _functions(
    body: list[ast.stmt], in_plain_test: bool, patterns: Sequence[str]
) -> Iterator[tuple[ast.FunctionDef | ast.AsyncFunctionDef, bool]]:
    """Each with whether it makes a test's calls. Any other may be a fake."""
    for node in syntax.own_nodes(body):
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body, False, patterns)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            is_fixture = any("fixture" in syntax.last_name(item) for item in node.decorator_list)
            is_test = is_fixture or node.name in _SET_UP or _names_a_test(node.name, patterns)
            yield from _functions(node.body, is_test and isinstance(node, ast.FunctionDef), patterns)
            # As in `asyncio.run(scenario())`.
            yield node, is_test or (in_plain_test and _can_suspend(node) and not node.args.args)


def _names_a_test(name: str, patterns: Sequence[str]) -> bool:
    """unittest's own prefix holds whatever pytest is told."""
    return name.startswith(("test", *patterns)) or any(fnmatchcase(name, pattern) for pattern in patterns)


def _can_suspend(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    nodes = syntax.own_nodes(function.body)
    return any(
        isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", 0) for node in nodes
    )


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(CALLS, ast.Load()), name, ast.Load()), list(arguments), [])


def _placed(node: Node, place: ast.AST) -> Node:
    for part in ast.walk(node):
        if not hasattr(part, "lineno"):
            ast.copy_location(part, place)
    return node


def _can_be_repeated(node: ast.expr) -> bool:
    is_bound = any(
        isinstance(part, _BOUND_TO_ITS_FRAME) or getattr(part, "id", "") == "super" or getattr(part, "is_async", 0)
        for part in ast.walk(node)
    )
    return not is_bound and syntax.last_name(node) not in _NOT_WORK


class _Calls(ast.NodeTransformer):
    def __init__(self, path: str, is_plain: bool) -> None:
        self._path, self._is_plain = path, is_plain

    def statements(self, node: ast.stmt) -> list[ast.stmt]:
        built = self.visit(node)
        return built if isinstance(built, list) else [built]

    def generic_visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, syntax.DEFINITIONS) else super().generic_visit(node)

    def _is_chosen(self, node: ast.expr) -> ast.expr:
        return _call("is_chosen", ast.Constant(f"{self._path}:{node.lineno}:{node.col_offset}"))

    def _doubled(self, name: str, node: ast.expr) -> ast.Call:
        nothing = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        return _call(name, ast.Lambda(nothing, copy.deepcopy(node)))

    def _either(self, node: ast.expr, double: str = "double") -> ast.expr:
        if not isinstance(node, ast.Call) or not _can_be_repeated(node):
            return node
        return _placed(ast.IfExp(self._is_chosen(node), self._doubled(double, node), node), node)

    def visit_Await(self, node: ast.Await) -> ast.expr:
        self.generic_visit(node)
        node.value = self._either(node.value)
        return node

    def visit_AsyncFor(self, node: ast.AsyncFor) -> ast.stmt:
        """Each twin takes all the items, and a loop that can be left may have no last one."""
        self.generic_visit(node)
        if not any(isinstance(part, ast.Break | ast.Return) for part in syntax.own_nodes(node.body)):
            node.iter = self._either(node.iter, "double_for")
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        self.generic_visit(node)
        if (first := node.generators[0]).is_async:
            first.iter = self._either(first.iter, "double_for")
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        callee = syntax.spelling(node.func)
        if callee in ("anyio.run", "trio.run") and node.args and all(map(_can_be_repeated, node.args)):
            return self._either_run(node)
        if len(node.args) == 1 and (_RUNNER.fullmatch(callee) or (self._is_plain and _OWN_RUNNER.fullmatch(callee))):
            node.args = [self._either(node.args[0])]
        return node

    def _either_run(self, node: ast.Call) -> ast.expr:
        """These take a function and its arguments, and no coroutine."""
        if isinstance(node.args[0], ast.Starred):
            return node
        double = self._doubled("double", ast.Call(node.args[0], node.args[1:], []))
        doubled = ast.Call(node.func, [double.func, *double.args], node.keywords)
        return _placed(ast.IfExp(self._is_chosen(node), copy.deepcopy(doubled), node), node)

    def visit_AsyncWith(self, node: ast.AsyncWith) -> list[ast.stmt]:
        """Only its first manager: a later one may use those before."""
        self.generic_visit(node)
        first = node.items[0].context_expr
        if not _can_be_repeated(first):
            return [node]
        doubled = ast.Expr(ast.Await(self._doubled("double_with", first)))
        return [_placed(ast.If(self._is_chosen(first), [doubled], []), first), node]
