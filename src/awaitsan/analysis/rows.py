"""What the probes need to know from the analysis. The cache holds each row as a plain tuple."""

from collections.abc import Sequence
from typing import NamedTuple


class FunctionRow(NamedTuple):
    """The sets of sources are those of `FunctionFacts`."""

    qualname: str
    holds_windows: bool
    wanted: int
    returned: int
    carried: int
    branched: int
    polled: int
    used: int
    handed: int
    measured: int
    repeated: int  # sources in loops
    results: tuple[str, ...]  # the names that its result is read from
    packed_details: bytes  # `Details`, which most functions never need


class Details(NamedTuple):
    parameters: tuple[str, ...]
    is_method: bool
    points: Sequence[tuple[object, ...]]
    named: dict[str, int]
    paired_below: dict[str, int]
    wait_lines: dict[int, tuple[int, int]]


class SiteRow(NamedTuple):
    """Most fields are those of `Access`."""

    label: str
    text: str
    line: int
    flags: int
    bit: int
    data: int
    guards: int
    waits: int
    statement: tuple[int, int, int]  # its first and last line, and a checksum of its text
    keeps: int = 0  # which operands the expression takes back from the operand stack
    keywords: tuple[str, ...] = ()  # the keys of a call such as `update(a=1)`
