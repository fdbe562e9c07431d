"""Collects the plan of one module, as the rewriter asks for its sites.

The compiler takes only literals as constants. So the tree gets a placeholder for each site, and `link` swaps it.
"""

import ast
import re
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from awaitsan.analysis.facts import FunctionFacts, PointFacts, SiteFacts
from awaitsan.analysis.scopes import Scope
from awaitsan.analysis.syntax import Node
from awaitsan.plan import FunctionPlan, Point, SiteKind, SitePlan, Statement, WindowPlan

PLACEHOLDER = b"\0awaitsan\0"
READ = "__getitem__"  # the commonest probe is a subscript, which costs the interpreter half as much as a call
_NOT_CODE = re.compile(rb"#[^\n]*|\\\n")
_LOAD = ast.Load()


class Slot(NamedTuple):
    """What one placeholder stands for."""

    kind: SiteKind
    function: int
    site: int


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
    twin = ast.AST.__new__(type(node))
    twin.__dict__.update(node.__dict__)
    return twin


class Catalog:
    def __init__(self, source: str) -> None:
        self._lines = source.encode("utf-8", "surrogatepass").split(b"\n")
        self.slots = [Slot(SiteKind.SWITCH, 0, 0), Slot(SiteKind.BIRTHS, 0, 0)]  # all code shares these
        self.placed = 0  # how often a slot has been asked for
        self.functions: list[FunctionPlan] = []
        self.windows: list[list[WindowPlan]] = []  # for each function
        self.by_definition: dict[tuple[int, str], int] = {}  # functions, by the first line and name of their code
        self._sites: list[SitePlan] = []  # of the function that is being rewritten
        self._statements: dict[int, Statement] = {}

    def site(self, kind: SiteKind, site: SiteFacts, keeps: int = 0, keywords: tuple[str, ...] = ()) -> int:
        place = site.label, site.text, site.node.lineno, site.node.end_lineno or 0
        sources = site.flags, site.bit, site.data, site.guards, site.waits
        self.slots.append(Slot(kind, len(self.functions), len(self._sites)))
        self._sites.append(SitePlan(*place, *sources, self._statement(site.statement), keeps, keywords))
        self.placed += 1
        return len(self.slots) - 1

    def births(self) -> int:
        self.placed += 1
        return 1

    def finish(self, scope: Scope, facts: FunctionFacts, writes: Iterable[str], windows: list[WindowPlan]) -> None:
        node = scope.node
        if not isinstance(node, ast.Lambda):
            self.by_definition[min(item.lineno for item in (node, *node.decorator_list)), node.name] = len(
                self.functions
            )
        self.windows.append(windows)
        self.functions.append(
            FunctionPlan(
                qualname=scope.qualname,
                parameters=facts.parameters,
                is_method=scope.is_method,
                is_async=isinstance(node, ast.AsyncFunctionDef),
                is_generator=scope.is_generator,
                can_suspend=scope.can_suspend,
                wanted=facts.wanted,
                threaded=facts.threaded,
                returned=facts.returned,
                carried=facts.carried,
                branched=facts.branched,
                polled=facts.polled,
                used=facts.used,
                handed=facts.handed,
                measured=facts.measured,
                acquired=facts.acquired,
                busy=facts.busy,
                captured=facts.captured,
                wait_lines=facts.wait_lines,
                suspensions=tuple(sorted(facts.suspensions)),
                operands=tuple([(self._statement(item), sources) for item, sources in facts.operands.values()]),
                handlers=tuple(facts.handlers.values()),
                writes=tuple(sorted(writes)),
                points=tuple([self._point(item) for item in facts.points.values()]),
                sites=tuple(self._sites),
            )
        )
        self._sites = []

    def _point(self, point: PointFacts) -> Point:
        return Point._make((*point[:-1], self._statement(point.statement)))

    def _statement(self, node: ast.AST) -> Statement:
        """Where the statement or its header stands, and a checksum that layout and comments do not change."""
        if id(node) not in self._statements:
            assert isinstance(node, (ast.stmt, ast.Lambda))
            last: ast.stmt | ast.expr = node
            if isinstance(node, (ast.With, ast.AsyncWith)):
                last = node.items[-1].context_expr
            elif not isinstance(node, ast.Assert):
                last = getattr(node, "test", None) or getattr(node, "iter", None) or getattr(node, "subject", node)
            end = last.end_lineno or node.lineno
            lines = self._lines[node.lineno - 1 : end] or [b""]
            lines[-1] = lines[-1][: last.end_col_offset]
            lines[0] = lines[0][node.col_offset :]
            code = _NOT_CODE.sub(b"", b"\n".join(lines))
            self._statements[id(node)] = node.lineno, end, zlib.crc32(b"".join(code.split()))
        return self._statements[id(node)]


def slot_in(constant: object) -> int | None:
    if type(constant) is bytes and constant.startswith(PLACEHOLDER) and constant[len(PLACEHOLDER) :].isdigit():
        return int(constant[len(PLACEHOLDER) :])
    return None


def _placeholder(slot: int, place: ast.AST | None) -> ast.Constant:
    return at(place, ast.Constant(PLACEHOLDER + b"%d" % slot))


def member(slot: int, name: str, place: ast.AST | None) -> ast.Attribute:
    constant = _placeholder(slot, place)
    node, line, column = ast.Attribute(constant, name, _LOAD), constant.lineno, constant.col_offset
    # The compiler puts a method call on the line where the method's name ends.
    node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = line, column, line, column
    return node


def call(slot: int, name: str, place: ast.AST | None, *arguments: ast.expr) -> ast.expr:
    if name == READ and _varies(arguments[0]):
        return at(place, ast.Subscript(_placeholder(slot, place), arguments[0], _LOAD))
    return at(place, ast.Call(member(slot, name, place), list(arguments), []))


def _varies(node: ast.expr) -> bool:
    """False if the compiler might work out its value, and then index the placeholder itself."""
    if type(node) is ast.Subscript:
        return _varies(node.value) or _varies(node.slice)
    if type(node) is ast.Name:
        return node.id != "__debug__"
    return type(node) in (ast.Attribute, ast.Call) or (type(node) is ast.Tuple and any(map(_varies, node.elts)))


def is_switched_on(place: ast.AST | None) -> ast.expr:
    return member(0, "is_on", place)
