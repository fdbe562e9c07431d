"""Collects the objects that rewritten code refers to, as plain rows that can be cached.

The compiler takes only literals as constants. So the tree gets a placeholder for each object, and `link` swaps it.
"""

import ast
import marshal
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from awaitsan.analysis import syntax
from awaitsan.analysis.facts import Access, FunctionFacts
from awaitsan.analysis.rows import Details, FunctionRow, SiteRow
from awaitsan.analysis.scopes import Scope

PLACEHOLDER = b"\0awaitsan\0"
_NOT_CODE = re.compile(rb"#[^\n]*|\s+|\\\n")

Node = TypeVar("Node", bound=ast.AST)
Row = tuple[Any, ...]


class Variant(NamedTuple):
    """Which optional probes the code gets."""

    switchable: bool = False  # keeps a plain copy to run while nothing is watched
    ordered: bool = False
    lingers: bool = False

    @property
    def tag(self) -> str:
        return "".join(name[0] for name in self._fields if getattr(self, name))


def at(original: ast.AST | None, node: Node) -> Node:
    """Give a new node the place of an original, or none, so that it adds no line to a trace or to coverage."""
    for name in ("lineno", "col_offset", "end_lineno", "end_col_offset"):
        setattr(node, name, getattr(original, name, -1))
    return node


class Catalog:
    def __init__(self, source: str) -> None:
        self._lines = source.encode("utf-8", "surrogatepass").split(b"\n")
        self.rows: list[Row] = []
        self.functions: dict[tuple[int, str], int] = {}  # by the first line and name of the code
        self._shared: dict[Row, int] = {}
        self._statements: dict[int, tuple[int, int, int]] = {}

    def _add(self, row: Row) -> int:
        self.rows.append(row)
        return len(self.rows) - 1

    def shared(self, *row: str) -> int:
        if row not in self._shared:
            self._shared[row] = self._add(row)
        return self._shared[row]

    def function(self, scope: Scope, facts: FunctionFacts) -> int:
        points = [tuple(point) for point in facts.points.values()]
        details = Details(facts.parameters, scope.is_method, points, facts.named, facts.paired_below, facts.wait_lines)
        row = FunctionRow(
            scope.qualname,
            scope.holds_windows,
            facts.wanted,
            facts.returned,
            facts.carried,
            facts.branched,
            facts.polled,
            facts.used,
            facts.handed,
            facts.measured,
            repeated=reduce(or_, (facts.evaluated.get(statement, 0) for statement in facts.repeated), 0),
            results=tuple(name for name, bits in facts.named.items() if bits & facts.returned),
            packed_details=marshal.dumps(tuple(details)),  # type: ignore[arg-type]
        )
        index = self._add(("function", row))
        if not isinstance(scope.node, ast.Lambda):
            first = min(node.lineno for node in (scope.node, *scope.node.decorator_list))
            self.functions[first, scope.node.name] = index
        return index

    def site(self, kind: str, function: int, access: Access) -> int:
        sources = access.bit, access.data, access.guards, access.waits
        row = SiteRow(
            access.name, access.text, access.node.lineno, access.flags, *sources, self._statement(access.statement)
        )
        return self._add((kind, row, function))

    def set_operands(self, site: int, keeps: int, keywords: tuple[str, ...]) -> None:
        kind, row, function = self.rows[site]
        self.rows[site] = kind, row._replace(keeps=keeps, keywords=keywords), function

    def rows_for(self, module: CodeType) -> list[Row | None]:
        """As plain tuples, and without the sites that the code came not to use. Equal values become one object."""
        used = set(_placeholders_in(module))
        values: dict[tuple[type, object], object] = {}

        def plain(row: Row) -> Row:
            if len(row) == 1 or type(row[1]) is str:
                return row
            return row[0], tuple([values.setdefault((type(value), value), value) for value in row[1]]), *row[2:]

        return [plain(row) if index in used or row[0] == "function" else None for index, row in enumerate(self.rows)]

    def _statement(self, node: Any) -> tuple[int, int, int]:
        """Where the statement or its header stands, and a checksum that layout and comments do not change."""
        if id(node) not in self._statements:
            last = node
            if isinstance(node, ast.With | ast.AsyncWith):
                last = node.items[-1].context_expr
            elif not isinstance(node, ast.Assert):
                last = getattr(node, "test", None) or getattr(node, "iter", None) or getattr(node, "subject", node)
            end = last.end_lineno or node.lineno
            lines = self._lines[node.lineno - 1 : end] or [b""]
            lines[-1] = lines[-1][: last.end_col_offset]
            lines[0] = lines[0][node.col_offset :]
            self._statements[id(node)] = node.lineno, end, zlib.crc32(_NOT_CODE.sub(b"", b"\n".join(lines)))
        return self._statements[id(node)]


def index_in(constant: bytes) -> int | None:
    """The row that a constant stands for, if it is a placeholder."""
    digits = constant.removeprefix(PLACEHOLDER)
    return int(digits) if digits.isdigit() and digits != constant else None


def _placeholders_in(code: CodeType) -> Iterator[int | None]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _placeholders_in(constant)
        elif type(constant) is bytes:
            yield index_in(constant)


def has_probes(nodes: Iterable[ast.AST]) -> bool:
    constants = (node.value for node in syntax.own_nodes(nodes) if type(node) is ast.Constant)
    return any(type(value) is bytes and value.startswith(PLACEHOLDER) for value in constants)


def member(index: int, name: str, place: ast.AST | None, context: ast.expr_context | None = None) -> ast.Attribute:
    constant = at(place, ast.Constant(PLACEHOLDER + b"%d" % index))
    node = at(place, ast.Attribute(constant, name, context or ast.Load()))
    if place is not None:
        # The compiler puts a method call on the line where the method's name ends.
        node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
    return node


def call(index: int, name: str, place: ast.AST | None, *arguments: ast.expr) -> ast.Call:
    return at(place, ast.Call(member(index, name, place), list(arguments), []))
