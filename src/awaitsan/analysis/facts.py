"""What the analysis gathers about one function, while it still has the syntax tree."""

import ast
from dataclasses import dataclass, field
from typing import Literal

from awaitsan.analysis.syntax import Statements
from awaitsan.plan import Bound, Handler, Point, Skip, Sources, Statement, Walk

Role = Literal[
    "attribute",
    "variable",
    "item",
    "method",
    "whole",
    "iterate",
    "augment",
    "reflect",
    "mutate",
    "receiver",
    "defer",
    "settle",
]
Loop = ast.While | ast.For | ast.AsyncFor
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(slots=True)
class SiteFacts:
    """One read or write of something that tasks may share. The fields are those of `SitePlan`."""

    node: ast.expr | ast.stmt
    statement: ast.AST
    label: str
    text: str
    bit: Sources = 0
    flags: int = 0
    data: Sources = 0
    guards: Sources = 0
    waits: Sources = 0
    gathered: Sources = 0
    position: Sources = 0


@dataclass(slots=True)
class FunctionFacts:
    """The first fields are those of `FunctionPlan`."""

    parameters: tuple[str, ...] = ()
    wanted: Sources = 0
    threaded: Sources = 0
    returned: Sources = 0
    only_choosing: Sources = 0
    loosely_returned: Sources = 0
    parts: tuple[Sources, ...] = ()
    carried: Sources = 0
    branched: Sources = 0
    polled: Sources = 0
    only_asserted: Sources = 0
    only_for_none: Sources = 0
    used: Sources = 0
    handed: Sources = 0
    lent: Sources = 0
    measured: Sources = 0
    indexes: Sources = 0
    acquired: Sources = 0
    awaited: Sources = 0
    busy: Sources = 0
    joined: Sources = 0
    awaited_at_once: Sources = 0
    in_handler: Sources = 0
    in_finally: Sources = 0
    summed: Sources = 0
    captured: dict[str, Sources] = field(default_factory=dict)
    calls: dict[str, tuple[Sources, Sources]] = field(default_factory=dict)
    work: dict[Statement, Sources] = field(default_factory=dict)
    alternatives: dict[Statement, Sources] = field(default_factory=dict)
    wait_lines: dict[Sources, tuple[int, int]] = field(default_factory=dict)
    gates: dict[Sources, int] = field(default_factory=dict)
    walks: dict[ast.AST, Walk] = field(default_factory=dict)
    bounds: dict[ast.AST, Bound] = field(default_factory=dict)
    suspensions: set[int] = field(default_factory=set)
    skips: set[Skip] = field(default_factory=set)
    handlers: dict[ast.AST, Handler] = field(default_factory=dict)
    sites: dict[tuple[ast.AST, Role], SiteFacts] = field(default_factory=dict)
    points: dict[ast.AST, Point] = field(default_factory=dict)
    statements: Statements = field(default_factory=Statements)
    # By the name of an attribute, variable or function: what reads it, and what is stale at each line that acts on it.
    named: dict[str, Sources] = field(default_factory=dict)
    acted_on: dict[tuple[str, int], Sources] = field(default_factory=dict)
    passed_to: dict[tuple[str, int], Sources] = field(default_factory=dict)
    read_back: dict[ast.AST, tuple[SiteFacts, int]] = field(default_factory=dict)  # stores, each with a line that reads
    searched: dict[ast.AST, ast.expr] = field(default_factory=dict)  # by each `in`, the container that it looks in
    predicates: dict[ast.AST, Sources] = field(default_factory=dict)  # by each await of a condition's `wait_for`
    written: set[str] = field(default_factory=set)
    # Names, each with the last line from which a run can still come to such a write or call.
    supplied: dict[str, int] = field(default_factory=dict)  # not by a removal, nor by a None
    called: dict[str, int] = field(default_factory=dict)
    # The rest are by statement.
    evaluated: dict[ast.AST, Sources] = field(default_factory=dict)  # by a statement that is repeated
    operands: dict[ast.AST, Sources] = field(default_factory=dict)
    dropped: dict[ast.AST, Sources] = field(default_factory=dict)
    kept: dict[ast.AST, SiteFacts] = field(default_factory=dict)
    repeated: dict[ast.AST, Loop] = field(default_factory=dict)  # the innermost loop that runs it again
    gathered: dict[ast.AST, Sources] = field(default_factory=dict)  # by a `for`: every round of these matters after it
