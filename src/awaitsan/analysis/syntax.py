"""Small questions about syntax trees."""

import ast
from ast import AST
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

Node = TypeVar("Node", bound=AST)

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.SetComp, ast.DictComp)
_NOT_ENTERED = frozenset({ast.Name, ast.Constant, *DEFINITIONS})
SUSPENSIONS = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield, ast.YieldFrom)


# The text of an annotation may be kept, and evaluated where no probe exists. So none is ever looked into.
_UNVISITED = frozenset({"ctx", "op", "ops", "annotation", "returns", "type_params", "type_comment", "kind"})
_NO_CHILDREN = frozenset({"Name", "Constant", "TypeAlias"})
_child_fields: dict[type, tuple[str, ...]] = {}


def child_fields(node: ast.AST) -> tuple[str, ...]:
    try:
        return _child_fields[type(node)]
    except KeyError:
        kind = type(node)
        fields = () if kind.__name__ in _NO_CHILDREN else node._fields
        _child_fields[kind] = tuple(name for name in fields if name not in _UNVISITED)
        return _child_fields[kind]


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    _add_children(node, found)
    return found


def _add_children(node: ast.AST, found: list[ast.AST]) -> None:
    for name in _child_fields.get(type(node)) or child_fields(node):
        value = getattr(node, name, None)
        if type(value) is list:
            for item in value:
                if isinstance(item, AST):
                    found.append(item)
        elif isinstance(value, AST):
            found.append(value)


def own_nodes(roots: Iterable[ast.AST]) -> list[ast.AST]:
    """Every node below the roots, each before its children. A nested definition is listed, and not entered."""
    nodes = list(roots)
    for node in nodes:
        if type(node) not in _NOT_ENTERED:
            _add_children(node, nodes)
    return nodes


class Nodes:
    """The nodes of one body, by class. Most are of no interest to any one question."""

    def __init__(self, roots: Iterable[ast.AST]) -> None:
        self.in_order = own_nodes(roots)
        self._by_class: defaultdict[type, list[Any]] = defaultdict(list)
        for node in self.in_order:
            self._by_class[type(node)].append(node)

    def of(self, *classes: type[Node]) -> list[Node]:
        by_class = self._by_class
        return [node for kind in classes if kind in by_class for node in by_class[kind]]


def last_name(node: ast.AST | None) -> str:
    """`c` for `c`, `a.b.c` and `a.b.c()`."""
    if type(node) is ast.Call:
        node = node.func
    if type(node) is ast.Attribute:
        return node.attr
    return node.id if type(node) is ast.Name else ""


def spelling(node: ast.AST) -> str:
    """A location as the source spells it, with anything intricate left out."""
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Attribute:
        return f"{spelling(node.value)}.{node.attr}"
    match node:
        case ast.Subscript(slice=ast.Slice()):
            return spelling(node.value)
        case ast.Subscript():
            return f"{spelling(node.value)}[{spelling(node.slice)}]"
        case ast.Constant():
            return repr(node.value)[:40]
        case ast.Call():
            return f"{spelling(node.func)}()"
    return "..."


def span(node: ast.expr | ast.stmt) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


def error_names(node: ast.expr | None) -> set[str]:
    return {last_name(item) for item in (node.elts if isinstance(node, ast.Tuple) else [node])}


def is_literal(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) or (isinstance(node, DISPLAYS) and not children(node))


def is_constant(node: ast.AST | None) -> bool:
    """A literal, or a name in capitals, such as an enum's member."""
    return isinstance(node, ast.Constant) or (not isinstance(node, ast.Call) and last_name(node).isupper())


def is_none(node: ast.AST | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)


def side_by_side(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if not isinstance(target, (ast.Tuple, ast.List)) or not isinstance(value, (ast.Tuple, ast.List)):
        return []
    if len(target.elts) != len(value.elts) or any(isinstance(e, ast.Starred) for e in (*target.elts, *value.elts)):
        return []
    return list(zip(target.elts, value.elts, strict=True))
