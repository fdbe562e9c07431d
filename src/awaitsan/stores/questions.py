"""What a write, and the tests that govern it, take from the result of a read."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

from awaitsan.plan import FOR_ZERO, TRUTH, Point, Sources
from awaitsan.stores.accesses import Read
from awaitsan.stores.places import words_in
from awaitsan.stores.rows import ALL
from awaitsan.watching.influence import Influence, Influences, influence_at
from awaitsan.watching.sites import Function, Source

_ANYTHING = "(anything)"  # which no column is called
# The methods of a result that only hand its rows over.
_FETCH = re.compile(rb"\.(scalars?|mappings|unique|first|all|(scalar_)?one(_or_none)?|fetch(one|all))(\(\))?$")
_INDEX = re.compile(r"\[(\d+)\]$")


def asks_only_for_truth(read: Read, influences: Influences) -> bool:
    """As in `if session:`. To add to it, or to change a field, leaves that true."""
    for source, link in read.reached:
        influence = influence_at(source, link.frame, influences)
        if _deciding_uses(source, influence) or (influence is not None and influence.passed & source.bit):
            return False
    return True


def asks_only_for_none(read: Read, influences: Influences) -> bool:
    """As in `if name is None`, which tells whether a lone value's row is there."""
    tests = [source for source, _ in read.reached + read.fetched if source.is_branched]
    for source in tests:
        if not source.bit & source.function.plan.only_for_none or _uses(source, _flagged(source.function, TRUTH)):
            return False
    return bool(tests) and not set(_names_asked(read, influences))


def no_new_row_can_overturn(read: Read, influences: Influences, is_built_on: bool) -> bool:
    """Whether the tests ask only that rows are there, or about the row that this read's were loaded with."""
    found = read.leader or read.selection
    columns = {*found.columns, *(found.rows[0] if found.rows else ())} - {ALL}
    takes_their_place = read.leader is None and (is_built_on or read.may_be_deleted)  # as a successor does
    if not found.found_some or takes_their_place:
        return False
    if len(columns) < 2:  # a lone value may be compared where no site shows it
        return asks_only_for_none(read, influences) and found.found_a_value
    return set(_names_asked(read, influences)) <= (columns if read.leader else set())


def indexes_taken(read: Read, influences: Influences) -> set[int | None]:
    """The places in a row from which the written values come. None stands for any other use."""
    indexes: set[int | None] = set()
    is_one_row = len(read.selection.rows or ()) == 1  # or it may be the rows that are unpacked
    for source, link in read.reached + read.fetched:
        function, influence = source.function, influence_at(source, link.frame, influences)
        if influence is None:
            indexes.update(None for _ in _last_uses(source, function.plan.returned))
            continue
        for point in _last_uses(source, influence.data):
            width, index = point.bit.bit_count() // 2, _INDEX.search(_text_at(function, point))
            if is_one_row and width > 1 and _is_an_unpacking(function, point):  # which has one source for each part
                taken = (point.bit & influence.data) >> (point.bit & -point.bit).bit_length() - 1
                indexes.update(place for place in range(width) if taken >> 2 * place & 3)
            else:
                indexes.add(int(index[1]) if index else None)
    return indexes


def tests_by_index(read: Read, column: str, call: Influence) -> Sources:
    """A lone `[0]` may be the first of the rows."""
    position = read.selection.positions.get(column)
    sources = [source for source, _ in read.reached + read.fetched if source.function is call.function]
    uses = [point for source in sources for point in _last_uses(source, call.guards)] if position is not None else []
    ending = f"[{position}]" if position else "][0]"
    return reduce(or_, [point.bit for point in uses if _text_at(call.function, point).endswith(ending)], 0)


def _last_uses(source: Source, among: Sources) -> list[Point]:
    """Not `rows[0]`, if that only leads to `rows[0][2]`."""
    uses = _uses(source, among)
    inner = reduce(or_, [point.receiver or 0 for point in uses], 0)
    return [point for point in uses if not point.bit & inner and not _only_fetches(source.function, point)]


def _is_an_unpacking(function: Function, point: Point) -> bool:
    """A call whose result is unpacked has several parts too, but its statement begins before it."""
    return (point.span[0], point.span[1]) == (point.statement[0], point.statement[2])


def _text_at(function: Function, point: Point) -> str:
    return "".join(site.text for site in function.plan.sites if site.bit == point.bit)


def _names_asked(read: Read, influences: Influences) -> Iterator[str]:
    for source, link in read.reached + read.fetched:
        influence = influence_at(source, link.frame, influences)
        if influence is not None and influence.passed & source.bit and _tests_a_parameter(influence, influences):
            yield _ANYTHING
        for point in _deciding_uses(source, influence):
            if not _only_fetches(source.function, point):
                yield from words_in(source.function, point.bit) or [_ANYTHING]


def _deciding_uses(source: Source, influence: Influence | None) -> list[Point]:
    """But for tests of its truth. With no influence, its call has returned."""
    function = source.function
    deciding = function.plan.branched | function.plan.returned if influence is None else influence.guards
    lengths = _flagged(function, FOR_ZERO)
    return [point for point in _uses(source, deciding & ~_flagged(function, TRUTH)) if not point.given & lengths]


def _flagged(function: Function, flag: int) -> Sources:
    return reduce(or_, [site.bit for site in function.plan.sites if site.flags & flag], 0)


def _uses(source: Source, among: Sources) -> list[Point]:
    # A block around it may be given the result too, but only on its way out.
    points = [point for point in source.function.plan.points if not (point.header and point.bit < source.bit)]
    return [point for point in points if point.bit & among and (point.given | (point.receiver or 0)) & source.bit]


def _tests_a_parameter(holder: Influence, influences: Influences) -> bool:
    """In a call below the holder."""
    calls = list(influences.values())
    below = calls[: next(index for index, call in enumerate(calls) if call is holder)]
    return any(call.guards & (1 << 2 * len(call.function.plan.parameters)) - 1 for call in below)


def _only_fetches(function: Function, point: Point) -> bool:
    """The point is that call, or the lookup of its method."""
    return _FETCH.search(function.module.line(point.span[2]).encode()[: point.span[3]]) is not None
