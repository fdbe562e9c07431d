"""Small questions about syntax trees.

The commonest ones compare types by identity. An `isinstance` or a `case` that fails takes five times as long.
"""

import ast
from ast import AST, Attribute, Call, Constant, Name, Subscript
from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, TypeGuard, TypeVar

from awaitsan.plan import Span, Statement

Node = TypeVar("Node", bound=AST)

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
PYTEST_TEMPORARY = "@"  # begins the name of each part of an assert that pytest has rewritten
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.SetComp, ast.DictComp)
_DEFINING = frozenset(DEFINITIONS)
SUSPENSIONS = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield, ast.YieldFrom)

# The text of an annotation may be kept, and evaluated where no probe exists. So none is ever looked into.
_ANNOTATIONS = frozenset({"annotation", "returns", "type_params", "type_comment"})
_UNVISITED = _ANNOTATIONS | {"ctx", "op", "ops", "attr", "kwd_attrs"}
_NO_CHILDREN = frozenset({"Name", "Constant", "TypeAlias", "Global", "Nonlocal"})


class _ChildFields(dict[type[AST], tuple[str, ...]]):
    def __missing__(self, kind: type[AST]) -> tuple[str, ...]:
        fields = () if kind.__name__ in _NO_CHILDREN else kind._fields
        self[kind] = tuple(name for name in fields if name not in _UNVISITED)
        return self[kind]


CHILD_FIELDS = _ChildFields()


def children(node: AST) -> list[AST]:
    found: list[AST] = []
    _add_children(node, found)
    return found


def _add_children(node: AST, found: list[AST]) -> None:
    for name in CHILD_FIELDS[type(node)]:
        value = getattr(node, name, None)
        if type(value) is list:
            found += filter(None, value)
        elif value is not None and isinstance(value, AST):
            found.append(value)


def _heading_of(definition: Any) -> list[AST]:
    """What the enclosing code evaluates."""
    if type(definition) is ast.ClassDef:
        return [*definition.decorator_list, *definition.bases, *definition.keywords]
    given = definition.args
    return [*getattr(definition, "decorator_list", ()), *given.defaults, *filter(None, given.kw_defaults)]


class Nodes:
    """The nodes of one body, by class. A nested definition is listed, and only its heading is entered."""

    __slots__ = ("in_order", "definitions", "_by_class")

    def __init__(self, roots: Iterable[AST]) -> None:
        nodes: list[Any] = list(roots)
        self.definitions: list[Any] = []
        by_class: defaultdict[type, list[Any]] = defaultdict(list)
        for node in nodes:
            kind = type(node)
            by_class[kind].append(node)
            if kind is Name or kind is Constant:
                pass
            elif kind is Attribute:
                nodes.append(node.value)
            elif kind is Call:
                nodes += node.func, *node.args, *node.keywords
            elif kind in _DEFINING:
                self.definitions.append(node)
                nodes += _heading_of(node)
            else:
                _add_children(node, nodes)
        self.in_order: list[AST] = nodes  # each before its children
        self._by_class = by_class

    def __getitem__(self, kind: type[Node]) -> list[Node]:
        return self._by_class[kind]

    def of(self, *classes: type[Node]) -> list[Node]:
        found: list[Node] = []
        by_class = self._by_class
        for kind in classes:
            if kind in by_class:
                found += by_class[kind]
        return found

    def parts(self, fields: dict[type, str]) -> list[Any]:
        """For each of these classes, that field of its nodes."""
        listed = self._by_class
        return [getattr(node, fields[kind]) for kind in fields.keys() & listed.keys() for node in listed[kind]]


def own_nodes(roots: Iterable[AST]) -> list[AST]:
    return Nodes(roots).in_order


class Statements(dict[AST, Statement]):
    """Where each statement stands, or its header. All that a plan says of one shares one tuple."""

    def __missing__(self, node: Any) -> Statement:
        last = node
        if type(node) in _HEADER_ENDS:
            last = _HEADER_ENDS[type(node)](node)
        place = self[node] = node.lineno, last.end_lineno or node.lineno, node.col_offset, last.end_col_offset
        return place


_HEADER_ENDS: dict[type, Callable[[Any], ast.expr]] = {
    **dict.fromkeys((ast.If, ast.While), attrgetter("test")),
    **dict.fromkeys((ast.For, ast.AsyncFor), attrgetter("iter")),
    **dict.fromkeys((ast.With, ast.AsyncWith), lambda node: node.items[-1].context_expr),
    ast.Match: attrgetter("subject"),
}


def last_name(node: ast.AST | None) -> str:
    """`c` for `c`, `a.b.c` and `a.b.c()`."""
    if type(node) is Call:
        node = node.func
    if type(node) is Attribute:
        return node.attr
    return node.id if type(node) is Name else ""


def spelling(node: ast.AST) -> str:
    """A location as the source spells it, with anything intricate left out."""
    if type(node) is Name:
        return node.id
    if type(node) is Attribute:
        return f"{spelling(node.value)}.{node.attr}"
    if type(node) is Call and last_name(node) != "cast":
        return f"{spelling(node.func)}()"
    if type(node) is Subscript:
        owner = spelling(node.value)
        return owner if type(node.slice) is ast.Slice else f"{owner}[{spelling(node.slice)}]"
    if type(node) is Constant:
        return repr(node.value)[:40]
    choices = operands_given_by(node)
    return spelling(choices[0]) if choices else "..."


def operands_given_by(node: ast.AST) -> list[ast.expr]:
    """Of an expression whose value is the very object that one of its operands gave."""
    if type(node) is Call:
        return node.args[1:] if len(node.args) == 2 and last_name(node) == "cast" else []
    if type(node) is ast.BoolOp:
        return node.values
    if type(node) is ast.IfExp:
        return [node.body, node.orelse]
    return [node.value] if type(node) is ast.NamedExpr else []


def defaults_of(node: ast.expr) -> list[ast.expr]:
    """The operands that may be its value as they are, and have no other say in it."""
    match node:
        case Call(func=Attribute(attr="get" | "pop"), args=[_, default]):
            return [default]
        case Call(func=Name(id="getattr"), args=[_, _, default]) | ast.BoolOp(op=ast.Or(), values=[*_, default]):
            return [default]
    return [node.body, node.orelse] if type(node) is ast.IfExp else []


def copied_from(node: ast.expr) -> ast.expr:
    """`x` for `list(x)`, `x.copy()` and `x` itself."""
    if type(node) is Call and last_name(node) in ("list", "dict", "set", "tuple", "copy", "deepcopy"):
        if node.args:
            return node.args[0]
        if type(node.func) is Attribute:
            return node.func.value
    return node


def unawaited(node: ast.expr) -> ast.expr:
    return node.value if type(node) is ast.Await else node


def span(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


def error_names(node: AST | None) -> set[str]:
    if type(node) in (ast.Tuple, ast.Starred, ast.BinOp) and node is not None:
        return {name for part in children(node) for name in error_names(part)}
    return {last_name(node)}


def is_literal(node: ast.AST | None) -> bool:
    return type(node) is Constant or (node is not None and type(node) in DISPLAYS and not children(node))


def is_constant(node: ast.AST | None) -> bool:
    """A literal, or a name in capitals, such as an enum's member."""
    return type(node) is Constant or (type(node) is not Call and last_name(node).isupper())


def is_from_the_end(index: ast.AST | None) -> bool:
    return type(index) is ast.UnaryOp and type(index.op) is ast.USub


def is_none(node: ast.AST | None) -> bool:
    return node is None or (type(node) is Constant and node.value is None)


def tested_for_none(test: ast.expr) -> list[str]:
    """The variables that it tests for truth, or compares with None."""
    match test:
        case Name(id=name) | ast.Compare(left=Name(id=name), comparators=[Constant(value=None)]):
            return [name]
        case ast.UnaryOp(op=ast.Not()):
            return tested_for_none(test.operand)
        case ast.BoolOp():
            return [name for part in test.values for name in tested_for_none(part)]
    return []


def is_sequence(node: ast.AST) -> TypeGuard[ast.Tuple | ast.List]:
    return type(node) is ast.Tuple or type(node) is ast.List


def items_of(node: ast.AST) -> list[ast.expr]:
    """Of a tuple or a list in which each has a known position."""
    return node.elts if is_sequence(node) and ast.Starred not in map(type, node.elts) else []


def names_items(node: ast.AugAssign) -> bool:
    """Whether its operand may say which keys or members it adds."""
    return type(node.op) is ast.BitOr or (type(node.op) is ast.Add and type(node.value) is ast.List)


def side_by_side(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    targets, values = items_of(target), items_of(value)
    return list(zip(targets, values, strict=True)) if len(targets) == len(values) else []


def mentions(node: ast.AST | None, name: str) -> bool:
    return node is not None and any(type(part) is ast.Name and part.id == name for part in ast.walk(node))
