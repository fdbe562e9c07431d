"""The values and the conditions in a parsed statement."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from sqlglot import exp

from awaitsan.rules.case import UNKNOWN
from awaitsan.stores.rows import EITHER, MATCHES
from awaitsan.stores.shapes import COMPUTED, Choices, Parameter, Sides, Term, Test
from awaitsan.stores.values import number_in

_TESTS: dict[type, str] = {exp.NEQ: "ne", exp.LT: "lt", exp.LTE: "le", exp.GT: "gt", exp.GTE: "ge"}
_TESTS |= dict.fromkeys((exp.EQ, exp.NullSafeEQ, exp.Is), "eq")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
EQUALITIES = exp.EQ, exp.NullSafeEQ, exp.Like, exp.ILike, exp.In
_VALUES = exp.Placeholder, exp.Literal
_MOST_IN_AN_OR = 16  # columns
UNTOLD = Test("", "", UNKNOWN)  # a condition on no known column, such as `? IS NULL`


def bare(node: exp.Expression | None) -> exp.Expression | None:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return node


def term_of(node: exp.Expression | None) -> Term:
    node = bare(node)
    if isinstance(node, exp.Placeholder) and node.name[:3] in ("at_", "by_"):
        return Parameter(int(node.name[3:]) if node.name.startswith("at_") else node.name[3:])
    if isinstance(node, exp.Literal | exp.Neg) and (text := _number_spelt(node)):
        return int(text) if re.fullmatch(r"-?[0-9]{1,40}", text) else number_in(text)
    if isinstance(node, exp.Literal | exp.Boolean | exp.Null):
        return node.to_py()
    return COMPUTED if node is not None and node.find(exp.Column, exp.Select) else UNKNOWN


def _number_spelt(node: exp.Literal | exp.Neg) -> str:
    """Empty for anything else. sqlglot would make a `Decimal` of it, in the program's context."""
    literal = node.this if isinstance(node, exp.Neg) else node
    return "-" * (literal is not node) + literal.name if isinstance(literal, exp.Literal) and literal.is_number else ""


def parts_of(condition: exp.Expression | None) -> Iterator[exp.Expression]:
    """The simple ones that all have to hold."""
    pending = [] if condition is None else [condition.this if isinstance(condition, exp.Where) else condition]
    for part in pending:
        while isinstance(part, exp.Paren):
            part = part.this
        if isinstance(part, exp.And):
            pending += [part.this, part.expression]
        elif isinstance(part, exp.EQ) and isinstance(part.this, exp.Tuple) and isinstance(part.expression, exp.Tuple):
            pairs = zip(part.this.expressions, part.expression.expressions, strict=False)
            pending += [exp.EQ(this=left.copy(), expression=right.copy()) for left, right in pairs]
        elif isinstance(part, exp.Between) and not part.args.get("symmetric"):
            bounds = (exp.GTE, part.args["low"]), (exp.LTE, part.args["high"])
            pending += [test(this=part.this.copy(), expression=bound.copy()) for test, bound in bounds]
        else:
            yield part


def joins_in(statement: exp.Expression) -> list[exp.From | exp.Join]:
    """Its FROM counts as the first."""
    return [item for item in statement.iter_expressions() if isinstance(item, exp.From | exp.Join)]


def columns_in(node: exp.Expression) -> list[exp.Column]:
    """But for those of a subquery."""
    nodes = node.walk(prune=lambda inner: isinstance(inner, exp.Select))
    return [inner for inner in nodes if isinstance(inner, exp.Column)]


def tests_in(part: exp.Expression, is_its_own: Callable[[exp.Column], bool]) -> list[Test]:
    """What one simple condition says of one table."""
    named = columns_in(part)
    columns = [column for column in named if is_its_own(column)]
    test = _plain_test(part, columns[0]) if len(columns) == 1 else None
    if test is not None and test.term is not UNKNOWN and test.term is not COMPUTED:
        return [test]
    if isinstance(part, exp.Or) and len(columns) == len(named) <= _MOST_IN_AN_OR:
        choices: list[Any] = list(part.flatten())
        sides = [[tests_in(item, is_its_own) or [UNTOLD] for item in parts_of(side)] for side in choices]
        either = Sides(tuple(tuple(chain.from_iterable(side)) for side in sides))
        return [Test(name, EITHER, either) for name in dict.fromkeys(column.name.lower() for column in columns)]
    is_an_equality = isinstance(part, EQUALITIES) and not part.args.get("negate") and part.find(*_VALUES)
    if is_an_equality and len(columns) == len(named):
        return [Test(column.name.lower(), MATCHES, _spelling_of(part)) for column in columns]
    return [Test(column.name.lower(), "", UNKNOWN) for column in part.find_all(exp.Column) if is_its_own(column)]


def _plain_test(part: exp.Expression, column: exp.Column) -> Test | None:
    name, test = column.name.lower(), _TESTS.get(type(part), "")
    if part is column or (isinstance(part, exp.Not) and part.this is column):  # a flag
        return Test(name, "eq", part is column)
    if isinstance(part, exp.Not) and isinstance(part.this, exp.Is) and part.this.this is column:
        return Test(name, "ne", term_of(part.this.expression))
    if part.args.get("negate"):  # as some releases of sqlglot have `IS NOT`
        test = "ne" if test else ""
    elif isinstance(part, exp.In) and part.this is column and part.expressions:
        return Test(name, "in", tuple(map(term_of, part.expressions)))
    elif test == "eq" and part.this is column and isinstance(part.expression, exp.Any):
        return Test(name, "in", Choices(term_of(part.expression.this)))
    if test and part.this is column:
        return Test(name, test, term_of(part.expression))
    return Test(name, _MIRRORED.get(test, test), term_of(part.this)) if test and part.expression is column else None


def _spelling_of(part: exp.Expression) -> tuple[Term, ...]:
    """Its form, whatever its table is called, and then its values."""
    nodes = list(part.walk(prune=lambda node: isinstance(node, (exp.Column, *_VALUES))))
    words = [
        "?" if isinstance(node, _VALUES) else node.name if isinstance(node.this, str | exp.Identifier) else node.key
        for node in nodes
    ]
    return " ".join(words).lower(), *[term_of(node) for node in nodes if isinstance(node, _VALUES)]
