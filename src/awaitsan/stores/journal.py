"""Keeps the latest writes to one table or key, so that a write need not be compared with them all.

Its lists only grow, so threads need no lock. To drop writes is to make a new journal.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from typing import NamedTuple

from awaitsan.rules.case import Token
from awaitsan.stores.accesses import Write
from awaitsan.watching.records import Actor


class Search(NamedTuple):
    """For the writes that have any of these values."""

    values_of: Callable[[Write, str], Iterable[Token]]
    column: str
    values: Sequence[Token]


def _nothing(write: Write, column: str) -> Iterable[Token]:
    return (None,)


EVERY_WRITE = Search(_nothing, "", (None,))


class _Group:
    __slots__ = ("positions", "run_starts")

    def __init__(self) -> None:
        self.positions: list[int] = []
        self.run_starts: dict[int, int] = {}  # where one actor's unbroken run begins, for those that were passed over


class Journal:
    __slots__ = ("writes", "expired", "_indexes")

    def __init__(self, writes: list[Write]) -> None:
        self.writes = writes
        self.expired = 0  # how many of the first may go
        # Each with the number of writes that it has. It is brought up to date by a search.
        self._indexes: dict[object, tuple[dict[Token, _Group], int]] = {}

    def since(self, tick: int, writer: Actor, needs: list[list[Search]]) -> Iterator[Write]:
        """Those of other actors, the latest first. For each need, any one of its searches will do."""
        groups: dict[_Group, None] = {}
        for searches in needs:
            found = map(self._found_by, searches or [EVERY_WRITE])
            groups |= dict.fromkeys(min(found, key=lambda each: sum(len(group.positions) for group in each)))
        positions = merge(*[self._walk(group, tick, writer) for group in groups], reverse=True)
        return (self.writes[position] for position, _ in groupby(positions))

    def _found_by(self, search: Search) -> list[_Group]:
        index, filed = self._indexes.setdefault(search[:2], ({}, 0))
        count = len(self.writes)
        for position in range(filed, count):
            for value in search.values_of(self.writes[position], search.column):
                index.setdefault(value, _Group()).positions.append(position)
        self._indexes[search[:2]] = index, count
        return [index[value] for value in search.values if value in index]

    def _walk(self, group: _Group, tick: int, writer: Actor) -> Iterator[int]:
        place = len(group.positions) - 1
        while place >= 0 and (write := self.writes[group.positions[place]]).tick >= tick:
            if write.place.actor is writer:
                place = self._start_of_run(group, place, writer)
            else:
                yield group.positions[place]
            place -= 1

    def _start_of_run(self, group: _Group, last: int, writer: Actor) -> int:
        start = group.run_starts.get(last, last)
        while start and self.writes[group.positions[start - 1]].place.actor is writer:
            start = group.run_starts.get(start - 1, start - 1)
        group.run_starts[last] = start
        return start
