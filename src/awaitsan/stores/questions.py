"""What the tests that govern a write ask of the result of a read."""

import re
from collections.abc import Iterator

from awaitsan.plan import TRUTH, Point
from awaitsan.stores.accesses import Read
from awaitsan.stores.places import words_in
from awaitsan.stores.rows import ALL
from awaitsan.watching.influence import Influence, Influences, influence_at
from awaitsan.watching.sites import Function, Source

_ANYTHING = "(anything)"  # which no column is called
# The methods of a result that only hand its rows over.
_FETCHES = re.compile(r"(?:scalar|scalars|mappings|unique|first|all|(?:scalar_)?one(?:_or_none)?|fetch\w*)$")
_CALL_WITH_NOTHING = re.compile(rb"\.(\w+)\(\)$")


def asks_only_for_truth(read: Read, influences: Influences) -> bool:
    """As in `if session:`. To add to it, or to change a field, leaves that true."""
    for source, link in read.reached:
        influence = influence_at(source, link.frame, influences)
        if any(_deciding_uses(source, influence)) or (influence is not None and influence.passed & source.bit):
            return False
    return True


def asks_only_about_a_row(read: Read, influences: Influences, is_built_on: bool) -> bool:
    """Whether it is there, or what its own columns hold. A new row changes neither, even among those loaded with it."""
    found = read.leader or read.selection
    columns = {*found.columns, *(found.rows[0] if found.rows else ())} - {ALL}
    if not found.found_some or len(columns) < 2:  # a lone value may be compared where no site shows it
        return False
    asked = set(_names_asked(read, influences))
    return asked <= columns and not (found.peak and (asked or is_built_on))  # a new row may be the latest


def _names_asked(read: Read, influences: Influences) -> Iterator[str]:
    for source, link in read.reached + read.fetched:
        influence = influence_at(source, link.frame, influences)
        if influence is not None and influence.passed & source.bit and _tests_a_parameter(influence, influences):
            yield _ANYTHING
        for point in _deciding_uses(source, influence):
            words = words_in(source.function, point.bit) or {_method_called_at(source.function, point)}
            yield from (word for word in words if not _FETCHES.match(word))


def _deciding_uses(source: Source, influence: Influence | None) -> list[Point]:
    """With no influence, its call has returned."""
    planned = source.function.plan
    deciding = planned.branched | planned.returned if influence is None else influence.guards
    for site in planned.sites:
        deciding &= ~site.bit if site.flags & TRUTH else -1
    return [point for point in planned.points if point.bit & deciding and _takes(point, source)]


def _takes(point: Point, source: Source) -> bool:
    return bool((point.given | (point.receiver or 0)) & source.bit)


def _tests_a_parameter(holder: Influence, influences: Influences) -> bool:
    """In a call below the holder."""
    calls = list(influences.values())
    below = calls[: next(index for index, call in enumerate(calls) if call is holder)]
    return any(call.guards & (1 << 2 * len(call.function.plan.parameters)) - 1 for call in below)


def _method_called_at(function: Function, point: Point) -> str:
    call = _CALL_WITH_NOTHING.search(function.module.line(point.span[2]).encode()[: point.span[3]])
    return call[1].decode() if call and _FETCHES.match(call[1].decode()) else _ANYTHING
