"""The table of locations, by the address of the owner.

An address is only as good as its owner. A weak reference checks that where the owner takes one. For a dict, a list or
a slotted object there is its class, the probes on new objects, and whether it holds the value that was last seen.
"""

import sys
import weakref
from typing import Final, final

from awaitsan.rules.case import Extent, Role
from awaitsan.watch.native import Table, address_of, refers_to
from awaitsan.watch.records import Location, Stamp
from awaitsan.watch.values import owner_label, takes_weak_references

_ITEM, _SHAPE, _WHOLE = Extent.ITEM, Extent.SHAPE, Extent.WHOLE

# Of the locations with no stamp, a sweep keeps those that were written last.
MOST_IDLE: Final = 4096
# Those where a live task stored something are kept besides, up to this many.
MOST_OF_INTEREST: Final = 8192
# And so are the attributes of objects that are known to be alive.
MOST_ALIVE: Final = 65_536


@final
class Locations:
    _on_classes: set[str]  # the attributes that have a location on some class
    forgotten: int  # how many were dropped that could have mattered
    _table: Table[Location]
    _room: int  # how many more may be made before the next sweep

    def __init__(self) -> None:
        self.forgotten = 0
        self.clear()

    def clear(self) -> None:
        """A probe that is under way goes on with what it holds, which nothing leads to any more."""
        self._table, self._room = Table(), MOST_IDLE
        self._on_classes = set()

    def find(self, owner: object, key: object) -> Location | None:
        """The key is an interned name, or a marker."""
        location: Location | None = self._table.get(address_of(owner), address_of(key))
        if location is not None:
            is_same = (
                refers_to(location.ref, owner) if location.ref is not None else location.kind == address_of(type(owner))
            )
            if not is_same:
                location.forget()
                _bind(location, owner)
        return location

    def is_on_a_class(self, name: str) -> bool:
        return len(self._on_classes) != 0 and name in self._on_classes

    def at(self, address: int, key: object) -> Location | None:
        return self._table.get(address, address_of(key))

    def attribute(self, owner: object, name: str) -> Location:
        location = self.find(owner, name)
        if location is None:
            location = self._add(owner, name, _ITEM)
            if issubclass(type(owner), type):
                self._on_classes.add(name)
        return location

    def aspect(self, owner: object, marker: object) -> Location:
        """Something about an object that is no attribute, such as who last asked for a lock."""
        return self.find(owner, marker) or self._add(owner, marker, _WHOLE)

    def box(self, container: object) -> Location:
        """The container as a whole, which has its items and its shape."""
        location = self.find(container, None)
        return self._add(container, None, _WHOLE) if location is None else location

    def shape(self, box: Location) -> Location:
        if box.shape is None:
            box.shape = Location(box.address, None, _SHAPE)
            box.shape.is_item, box.shape.ref = True, box.ref
        return box.shape

    def find_item(self, box: Location, key: object) -> Location | None:
        if box.alias is not None and type(key) is str:
            return self.item(box, key)
        return None if box.items is None else box.items.get(key)

    def item(self, box: Location, key: object) -> Location:
        if box.alias is not None and box.alias.ref is not None and type(key) is str:
            owner = box.alias.ref()
            if owner is not None:
                return self.attribute(owner, sys.intern(key))
        location: Location | None = None if box.items is None else box.items.get(key)
        if location is None:
            self._make_room()
            if box.items is None:
                box.items = {}
            location = box.items[key] = Location(box.address, key, _ITEM)
            location.is_item, location.ref, location.is_opaque = True, box.ref, box.is_opaque
            self._table.put(box.address, address_of(None), box)  # the sweep may just have taken it out
        return location

    def _add(self, owner: object, key: object, extent: Extent) -> Location:
        self._make_room()
        location = Location(address_of(owner), key, extent)
        location.is_item = extent is _WHOLE
        _bind(location, owner)
        self._table.put(location.address, address_of(key), location)
        return location

    def _make_room(self) -> None:
        self._room -= 1
        if self._room < 0:
            self._sweep()

    def _sweep(self) -> None:
        location: Location
        part: Location
        self._room = MOST_IDLE  # another thread may come by
        entries = self._table.entries()
        ticks: list[list[int]] = [[], [], []]
        for location in entries:
            if location.ref is not None and refers_to(location.ref, None):
                location.forget()
            elif location.items is None and location.shape is None:
                _rank(location, ticks)
            else:
                for part in location.parts():
                    _rank(part, ticks)
        least = [
            _least_kept(ticks[0], MOST_IDLE),
            _least_kept(ticks[1], MOST_OF_INTEREST),
            _least_kept(ticks[2], MOST_ALIVE),
        ]
        table: Table[Location] = Table()
        kept: int = 0
        for location in entries:
            count: int = self._prune(location, least)
            if count:
                table.put(location.address, address_of(location.key), location)
                kept += count
        for location in self._table.entries():  # those that other threads have added meanwhile
            if not _may_go(location):
                table.put(location.address, address_of(location.key), location)
        self._table, self._room = table, max(MOST_IDLE, kept // 2)

    def _prune(self, location: Location, least: list[int]) -> int:
        """Returns how many locations remain of it."""
        part: Location
        count: int = 0
        if location.items is not None:
            for part in list(location.items.values()):
                if self._prune(part, least):
                    count += 1
                else:
                    location.items.pop(part.key, None)
        if location.shape is not None:
            count += self._prune(location.shape, least)
        if count or not _may_go(location):
            return count + 1
        if _latest(location) >= least[_group_of(location)]:
            return 1
        self.forgotten += _is_of_interest(location)
        location.forget()
        return 0


def _bind(location: Location, owner: object) -> None:
    location.kind = address_of(type(owner))
    location.ref = weakref.ref(owner) if takes_weak_references(owner) else None
    location.is_opaque = location.is_per_thread = False
    if not location.is_item:
        location.owner = owner_label(owner)


def _may_go(location: Location) -> bool:
    """A read that a running call holds is never dropped."""
    stamp: Stamp
    if location.pending or location.stale:
        for stamp in location.stamps():
            if stamp.role is not Role.STORE:
                return False
    return True


def _rank(location: Location, ticks: list[list[int]]) -> None:
    if _may_go(location):
        ticks[_group_of(location)].append(_latest(location))


def _group_of(location: Location) -> int:
    if location.ref is not None and not location.is_item:
        return 2
    return 1 if _is_of_interest(location) else 0


def _is_of_interest(location: Location) -> bool:
    last = location.last
    if location.stale or location.carried:
        return True
    return last is not None and last.is_blind and last.actor.task_address != 0


def _latest(location: Location) -> int:
    return location.read_in if location.last is None else max(location.last.tick, location.read_in)


def _least_kept(ticks: list[int], most: int) -> int:
    return 1 if len(ticks) <= most else sorted(ticks)[-most] + 1
