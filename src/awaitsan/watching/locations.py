"""The table of locations, by the address of the owner.

An address is only as good as its owner. A weak reference checks that where the owner takes one. For a dict, a list or
a slotted object there is its class, the probes on new objects, and whether it holds the value that was last seen.
"""

import sys
from typing import Final, final
from weakref import ref

from awaitsan.rules.case import Extent, Role
from awaitsan.watching.native import Table, address_of, is_class, is_compiled, refers_to
from awaitsan.watching.records import Location, Stamp
from awaitsan.watching.values import owner_label, takes_weak_references

_ITEM, _SHAPE, _WHOLE, _STORE = Extent.ITEM, Extent.SHAPE, Extent.WHOLE, Role.STORE
_BY_REFERENCE: Final = 1

# Of the locations with no stamp, a sweep keeps those that were used last.
MOST_IDLE: Final = 2048
# Those where a live task stored something are kept besides, up to this many.
MOST_OF_INTEREST: Final = 8192
# And so are the attributes of objects that are known to be alive.
MOST_ALIVE: Final = 65_536


@final
class Locations:
    forgotten: int  # how many were dropped that could have mattered
    _table: Table[Location]
    _heads: Table[Location]  # one location of each owner, which leads to the others; also by its weak reference
    _room: int  # how many more may be made before the next sweep
    _on_classes: Table[str]  # the attributes that have a location on some class
    _dead: list["ref[object]"]  # the references to owners that have died
    _note_death: object

    def __init__(self) -> None:
        self.forgotten, self._table, self._dead = 0, Table(), []
        # No Python code runs when an owner dies: an error from a signal handler would be lost in it.
        self._note_death = self._dead.append
        self.clear()

    def clear(self) -> None:
        """A probe that is under way goes on with what it holds, which nothing leads to any more."""
        location: Location
        old, self._table, self._room = self._table, Table(), MOST_IDLE
        self._heads, self._on_classes = Table(), Table()
        if is_compiled():  # there, the garbage collector does not see these records
            for location in old.entries():
                location.forget()

    def find(self, owner: object, key: object) -> Location | None:
        """The key is an interned name, or a marker."""
        location: Location | None = self._table.get(address_of(owner), address_of(key))
        if location is None or _belongs_to(location, owner):
            return location
        self._remove(location)
        return None

    def note_birth(self, owner: object) -> None:
        """Of an object with no weak reference, that is the only sign that the one at its address has died."""
        location: Location | None = self._heads.get(address_of(owner), 0)
        while location is not None:
            location.forget()
            location = location.sibling

    def is_on_a_class(self, name: str) -> bool:
        return self._on_classes.get(address_of(name), 0) is not None

    def at(self, address: int, key: object) -> Location | None:
        return self._table.get(address, address_of(key))

    def attribute(self, owner: object, name: str) -> Location:
        location = self.find(owner, name)
        return self.add_attribute(owner, name) if location is None else location

    def add_attribute(self, owner: object, name: str) -> Location:
        if is_class(owner):
            self._on_classes.put(address_of(name), 0, name)
        return self._add(owner, name, _ITEM)

    def aspect(self, owner: object, marker: object) -> Location:
        """Something about an object that is no attribute, such as who last asked for a lock."""
        location = self.find(owner, marker)
        return self._add(owner, marker, _WHOLE) if location is None else location

    def box(self, container: object) -> Location:
        """The container as a whole, which has its items and its shape."""
        return self.aspect(container, None)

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
            if box.items is None:
                box.items = {}
            location = box.items[key] = Location(box.address, key, _ITEM)
            location.is_item, location.ref, location.is_opaque = True, box.ref, box.is_opaque
            self._room -= 1
        return location

    def _add(self, owner: object, key: object, extent: Extent) -> Location:
        while self._dead:
            self._bury(self._dead.pop())
        location = Location(address_of(owner), key, extent)
        location.is_item, location.kind = extent is _WHOLE, address_of(type(owner))
        head: Location | None = self._heads.get(location.address, 0)
        if head is not None and _belongs_to(head, owner):
            location.ref, location.sibling, head.sibling = head.ref, head.sibling, location
            self._table.put(location.address, address_of(key), location)
        else:
            head = None
            if takes_weak_references(owner):
                location.ref = ref(owner, self._note_death)  # type: ignore[arg-type]
            _enter(location, self._table, self._heads)
        if not location.is_item:
            is_named = head is not None and not head.is_item and head.ref is not None
            location.owner = head.owner if head is not None and is_named else owner_label(owner)
        self._room -= 1
        return location

    def _bury(self, reference: object) -> None:
        location: Location | None = self._heads.get(address_of(reference), _BY_REFERENCE)
        if location is not None:
            self._heads.remove(address_of(reference), _BY_REFERENCE, location)
            self._heads.remove(location.address, 0, location)
        while location is not None:
            self._remove(location)
            sibling, location.sibling = location.sibling, None
            location = sibling

    def _remove(self, location: Location) -> None:
        if self._table.remove(location.address, address_of(location.key), location):
            self._room += 1 if location.items is None else 1 + len(location.items)
        location.forget()

    def tidy(self) -> None:
        """Called where no probe holds a location that it has yet to use."""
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
        heads: Table[Location] = Table()
        kept: int = 0
        for location in entries:
            count: int = self._prune(location, least)
            location.sibling = None
            if count:
                head: Location | None = heads.get(location.address, 0)
                if head is not None and head.ref is location.ref and head.kind == location.kind:
                    location.sibling = head
                _enter(location, table, heads)
                kept += count
        self._table, self._heads, self._room = table, heads, max(MOST_IDLE, kept)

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
        self.forgotten += _could_have_mattered(location)
        location.forget()
        return 0


def _enter(location: Location, table: Table[Location], heads: Table[Location]) -> None:
    table.put(location.address, address_of(location.key), location)
    heads.put(location.address, 0, location)
    if location.ref is not None:
        heads.put(address_of(location.ref), _BY_REFERENCE, location)


def _belongs_to(location: Location, owner: object) -> bool:
    return location.kind == address_of(type(owner)) if location.ref is None else refers_to(location.ref, owner)


def _may_go(location: Location) -> bool:
    """A read that a call or an object holds is never dropped."""
    stamp: Stamp | None = location.pending
    while stamp is not None:
        if stamp.role is not _STORE:
            return False
        stamp = stamp.next
    if location.stale:
        for stamp in location.stale:
            if stamp.role is not _STORE:
                return False
    return True


def _rank(location: Location, ticks: list[list[int]]) -> None:
    if _may_go(location):
        ticks[_group_of(location)].append(_latest(location))


def _group_of(location: Location) -> int:
    if location.ref is not None and not location.is_item:
        return 2
    return 1 if _could_have_mattered(location) else 0


def _could_have_mattered(location: Location) -> bool:
    """A store may be read back for as long as its task lives, and its owner or else its call."""
    last = location.last
    if location.stale or (location.carried is not None and location.ref is not None and location.cargo()):
        return True
    if last is None or not last.is_blind or location.extent is not _ITEM or last.actor.task_address == 0:
        return False
    return location.ref is not None or (last.call is not None and last.call.frame is not None)


def _latest(location: Location) -> int:
    if location.last is not None:
        return max(location.last.tick, location.read_in)
    stamp: Stamp
    for stamp in () if location.carried is None else location.cargo():
        return max(stamp.tick, location.read_in)
    return location.read_in


def _least_kept(ticks: list[int], most: int) -> int:
    return 1 if len(ticks) <= most else sorted(ticks)[-most] + 1
