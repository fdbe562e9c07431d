"""Finds the expressions of one function through which a new container can come into use."""

import ast
from ast import Attribute, Call, Load, Name, Subscript
from collections.abc import Callable, Iterator
from typing import Literal

from awaitsan.analysis import syntax, vocabulary
from awaitsan.backends.primitives import METHOD_NAMES

Birth = Literal["new", "result", "returning"]  # the probes of `probes.births`
_Namer = Callable[[Call], str]

# These give an object that was kept somewhere, and may have been shared there.
_FETCHERS = vocabulary.TAKERS | METHOD_NAMES | {"get", "setdefault", "getattr", "next", "anext"}
_SPENT_FIELDS: dict[type, str] = {
    **dict.fromkeys((ast.Expr, ast.Await), "value"),
    **dict.fromkeys((ast.If, ast.While, ast.IfExp, ast.Assert), "test"),
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.comprehension), "iter"),
}
_ONLY_LOOK = (ast.BinOp, ast.UnaryOp, ast.FormattedValue, ast.Raise, ast.Starred, ast.withitem)
_FETCHED = (Name, Attribute, Subscript, Call, ast.Await, ast.IfExp, ast.BoolOp, ast.NamedExpr)


def is_new_container(node: ast.AST | None) -> bool:
    if type(node) is Call:
        # Not a method, as in `room.list()`.
        return syntax.spelling(node.func).removeprefix("collections.") in vocabulary.CONSTRUCTORS
    return type(node) in syntax.DISPLAYS and type(getattr(node, "ctx", None)) not in (ast.Store, ast.Del)


def is_empty_container(node: ast.AST | None) -> bool:
    if type(node) is not Call:
        return is_new_container(node) and syntax.is_literal(node)
    items = node.args[1:] if syntax.last_name(node) == "defaultdict" else node.args
    return is_new_container(node) and not items and all(keyword.arg == "maxlen" for keyword in node.keywords)


def find_births(nodes: syntax.Nodes, standard_name: _Namer) -> dict[ast.AST, Birth]:
    births: dict[ast.AST, Birth] = {}
    for node in nodes.of(Call, ast.Await, Subscript, ast.BinOp, *syntax.DISPLAYS):
        if is_new_container(node):
            births[node] = "new"
        elif _may_be_new(node, standard_name):
            births[node] = "result"
    for spent in _spent(nodes, standard_name) if births else ():
        births.pop(spent, None)
    for statement in nodes[ast.Return]:
        value = statement.value
        if value and type(value) in _FETCHED and value not in births and _may_have_left_its_place(value):
            births[value] = "returning"
    return births


def _may_be_new(node: ast.AST, standard_name: _Namer) -> bool:
    if type(node) is Subscript:
        return type(node.slice) is ast.Slice and type(node.ctx) is Load
    if type(node) is ast.BinOp:
        return is_new_container(node.left) or is_new_container(node.right)
    call = node.value if type(node) is ast.Await else node
    if type(call) is not Call or syntax.last_name(call) in _FETCHERS:
        return False
    return standard_name(call) not in vocabulary.MAKE_NO_CONTAINER


def _may_have_left_its_place(node: ast.expr) -> bool:
    owner = node.value if type(node) is Attribute else node
    return type(owner) is not Name or owner.id not in ("self", "cls")


def _spent(nodes: syntax.Nodes, standard_name: _Namer) -> Iterator[ast.AST]:
    """The operands that nothing can come back to."""
    yield from nodes.parts(_SPENT_FIELDS)
    for item in nodes[Subscript]:  # a probe around one of these would also hide the compiler's warning about it
        yield from (part for part in (item.value, item.slice) if type(part) in syntax.DISPLAYS)
    for operation in nodes.of(*_ONLY_LOOK):
        yield from syntax.children(operation)
    for comparison in nodes[ast.Compare]:
        is_lookup = type(comparison.ops[0]) in (ast.In, ast.NotIn)
        yield comparison.left
        yield from filter(is_new_container, comparison.comparators) if is_lookup else comparison.comparators
    for call in nodes[Call]:
        if type(call.func) in syntax.DISPLAYS:
            yield call.func
        if standard_name(call) in vocabulary.CONSUMERS:
            yield from call.args
