"""The result of analysing one function.

A *source* is a read, a call or a parameter. A set of sources is an integer with two bits for each: the even bit
says "derived from it", and the odd bit says "close enough to it that a branch on this is a branch on it".
"""

import ast
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Role = Literal["attribute", "variable", "item", "method", "whole", "iterate", "augment", "reflect", "mutate"]
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class TooLargeError(Exception):
    """The source is beyond the limits of the analysis."""


@dataclass(slots=True)
class Access:
    """One read or write of something that tasks may share."""

    node: ast.expr
    statement: ast.AST
    name: str  # the attribute, variable or method
    text: str  # the location as the source spells it
    bit: int = 0
    flags: int = 0
    data: int = 0  # sources that the written value comes from
    guards: int = 0  # sources whose branches govern the access
    waits: int = 0  # sources that only decided whether to wait, earlier on


class Point(NamedTuple):
    """A place where a function can be while another function runs."""

    span: tuple[int, int, int, int]
    bit: int
    guards: int
    waits: int
    receiver: int | None
    arguments: tuple[int, ...]
    keywords: tuple[tuple[str, int], ...]
    header: bool  # a `with` or `for` line, which interpreters place differently
    through_class: bool  # the first argument is the receiver, unless it calls a class method


@dataclass(slots=True)
class FunctionFacts:
    """How the sources of one function are used."""

    parameters: tuple[str, ...] = ()
    accesses: dict[tuple[int, Role], Access] = field(default_factory=dict)
    points: dict[int, Point] = field(default_factory=dict)
    wanted: int = 0  # still govern something after a suspension
    returned: int = 0
    carried: int = 0  # stored in an attribute
    branched: int = 0
    polled: int = 0  # in a loop's condition
    used: int = 0  # put to some use other than a test
    handed: int = 0  # given to awaited work
    measured: int = 0  # give the bounds of a slice, after an await
    paired: int = 0  # the source shows a later act on what they read
    paired_below: dict[str, int] = field(default_factory=dict)  # the same for calls, by the name that they read
    # By the name of an attribute, variable or function: what reads it, and what is stale when it is acted on.
    named: dict[str, int] = field(default_factory=dict)
    acted_on: dict[str, int] = field(default_factory=dict)
    passed_to: dict[str, int] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    called: set[str] = field(default_factory=set)
    wait_lines: dict[int, tuple[int, int]] = field(default_factory=dict)
    # The rest are keyed by the id of a statement.
    evaluated: dict[int, int] = field(default_factory=dict)
    dropped: dict[int, int] = field(default_factory=dict)
    kept: dict[int, Access] = field(default_factory=dict)
    repeated: set[int] = field(default_factory=set)
