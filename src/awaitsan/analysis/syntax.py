"""Small questions about syntax trees."""

import ast
from collections.abc import Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.SetComp, ast.DictComp)
SUSPENSIONS = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield, ast.YieldFrom)


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and name != "ctx":
            found.append(value)
    return found


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node below the roots. A nested definition is listed, and not entered."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, DEFINITIONS):
            pending += children(node)


def last_name(node: ast.AST | None) -> str:
    """`c` for `c`, `a.b.c` and `a.b.c()`."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def spelling(node: ast.AST) -> str:
    """A location as the source spells it, with anything intricate left out."""
    match node:
        case ast.Name():
            return node.id
        case ast.Attribute():
            return f"{spelling(node.value)}.{node.attr}"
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


def is_none(node: ast.AST | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)


def side_by_side(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if not isinstance(target, ast.Tuple | ast.List) or not isinstance(value, ast.Tuple | ast.List):
        return []
    if len(target.elts) != len(value.elts) or any(isinstance(e, ast.Starred) for e in (*target.elts, *value.elts)):
        return []
    return list(zip(target.elts, value.elts, strict=True))


def state_name(text: str) -> str:
    """`b` for the spellings `a.b`, `a.b[c.d]` and `a.b.get()[c]`."""
    return text.partition("[")[0].removesuffix(".get()").rpartition(".")[2]
