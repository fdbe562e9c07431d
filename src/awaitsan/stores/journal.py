"""Keeps the latest writes to one table or key, so that a write need not be compared with them all.

Its lists only grow, so one thread can walk them while another adds. To drop writes is to make a new journal.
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


_EVERY_WRITE = Search(lambda write, column: (None,), "", (None,))
_FEW = 8  # writes, for which no index is worth its memory


class Journal:
    __slots__ = ("writes", "expired", "_indexes", "_run_starts")

    def __init__(self, writes: list[Write]) -> None:
        self.writes = writes
        self.expired = 0  # how many of the first may go
        # The positions of the writes with each value, and how many writes that covers. A search brings it up to date.
        self._indexes: dict[object, tuple[dict[Token, list[int]], int]] = {}
        # For each list of positions, where the unbroken run of one actor that ends at each place begins.
        self._run_starts: dict[tuple[object, int], int] = {}

    def since(self, tick: int, writer: Actor, needs: list[list[Search]]) -> Iterator[Write]:
        """Those of other actors, the latest first, and perhaps more than were asked for.

        For each need, any one of its searches will do. A need with none is for every write.
        """
        if needs and (len(self.writes) < _FEW or self.writes[-_FEW].tick < tick):
            needs = [[]]
        groups: dict[object, list[int]] = {}
        for searches in needs:
            found = map(self._found_by, searches or [_EVERY_WRITE])
            groups |= min(found, key=lambda each: sum(map(len, each.values())))
        positions = merge(*[self._walk(*group, tick, writer) for group in groups.items()], reverse=True)
        return (self.writes[position] for position, _ in groupby(positions))

    def _found_by(self, search: Search) -> dict[object, list[int]]:
        # Taken out meanwhile, so that another thread makes its own.
        index, filed = self._indexes.pop(search[:2], ({}, 0))
        count = len(self.writes)
        for position in range(filed, count):
            for value in search.values_of(self.writes[position], search.column):
                index.setdefault(value, []).append(position)
        self._indexes[search[:2]] = index, count
        return {(search[:2], value): index[value] for value in search.values if value in index}

    def _walk(self, name: object, positions: list[int], tick: int, writer: Actor) -> Iterator[int]:
        place = len(positions) - 1
        while place >= 0 and (write := self.writes[positions[place]]).tick >= tick:
            if write.place.actor is writer:
                place = self._start_of_run(name, positions, place, writer)
            else:
                yield positions[place]
            place -= 1

    def _start_of_run(self, name: object, positions: list[int], last: int, writer: Actor) -> int:
        start = self._run_starts.get((name, last), last)
        while start and self.writes[positions[start - 1]].place.actor is writer:
            start = self._run_starts.get((name, start - 1), start - 1)
        self._run_starts[name, last] = start
        return start
