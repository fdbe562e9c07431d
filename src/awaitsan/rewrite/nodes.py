"""Makes the nodes of probes, each at the place of the code that it stands by."""

import ast
from ast import Attribute, Call, Constant, Load, Name, Subscript
from typing import TypeGuard

from awaitsan.analysis.syntax import Node
from awaitsan.rewrite.catalog import SWITCH, Slot

READ = "__getitem__"  # the commonest probe is a subscript, which costs the interpreter half as much as a call
LEAVE = "__neg__"  # this one also runs between bursts, and an operator costs least of all
_LOAD = Load()
_new = ast.AST.__new__


def at(original: ast.AST | None, node: Node) -> Node:
    """Give a new node the place of an original, or none, so that it adds no line to a trace or to coverage."""
    fields = node.__dict__
    if original is None:
        fields["lineno"] = fields["col_offset"] = fields["end_lineno"] = fields["end_col_offset"] = -1
    else:
        place = original.__dict__
        fields["lineno"], fields["col_offset"] = place["lineno"], place["col_offset"]
        fields["end_lineno"], fields["end_col_offset"] = place.get("end_lineno"), place.get("end_col_offset")
    return node


def copied(node: Node) -> Node:
    """`copy.copy`, at a fifth of the cost."""
    twin = _new(type(node))
    twin.__dict__ = node.__dict__.copy()
    return twin


def _member(slot: Slot, name: str, place: ast.AST | None) -> Attribute:
    constant = at(place, Constant(slot))
    node, line, column = Attribute(constant, name, _LOAD), constant.lineno, constant.col_offset
    # The compiler puts a method call on the line where the method's name ends.
    node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = line, column, line, column
    return node


def call(slot: Slot, name: str, place: ast.AST | None, *arguments: ast.expr) -> ast.expr:
    if name == LEAVE:
        return at(place, ast.UnaryOp(ast.USub(), at(place, Constant(slot))))
    if name == READ and _varies(arguments[0]):
        return at(place, Subscript(at(place, Constant(slot)), arguments[0], _LOAD))
    return at(place, Call(_member(slot, name, place), list(arguments), []))


def _varies(node: ast.expr) -> bool:
    """False if the compiler might work out its value, and then index the placeholder itself."""
    if type(node) is Subscript:
        return _varies(node.value) or _varies(node.slice)
    if type(node) is Name:
        return node.id != "__debug__"
    return type(node) in (Attribute, Call) or (type(node) is ast.Tuple and any(map(_varies, node.elts)))


def is_switched_on(place: ast.AST | None) -> ast.expr:
    return _member(SWITCH, "is_on", place)


def picks_a_copy(node: ast.stmt) -> TypeGuard[ast.If]:
    holder = node.test.value if type(node) is ast.If and type(node.test) is Attribute else None
    return type(holder) is Constant and holder.value is SWITCH
