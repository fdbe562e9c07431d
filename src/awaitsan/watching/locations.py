"""The table of locations, by the address of the owner.

An address is only as good as its owner. A weak reference checks that where the owner takes one. For a dict, a list or
a slotted object there is its class, the probes on new objects, and whether it holds the value that was last seen.
"""

import sys
import weakref
from typing import Final, final

from awaitsan.rules.case import Extent, Marker, Role, Token
from awaitsan.watching.items import add_item, drop_item, item_in
from awaitsan.watching.keys import takes_weak_references
from awaitsan.watching.lost import LostStores
from awaitsan.watching.native import Table, address_of, is_class, is_compiled, refers_to, weak_reference
from awaitsan.watching.records import Access, Box, Cargo, Location, Stamp
from awaitsan.watching.values import owner_label

_ITEM, _SHAPE, _WHOLE, _STORE = Extent.ITEM, Extent.SHAPE, Extent.WHOLE, Role.STORE
SETTLED = Marker("who settled it")

# Of the locations with no stamp, a sweep keeps those that were used last.
MOST_IDLE: Final = 2048
# Those where a live task stored something are kept besides, up to this many.
MOST_OF_INTEREST: Final = 8192
# And so are the attributes of objects that are known to be alive.
MOST_ALIVE: Final = 65_536


@final
class Owner(Table[Location]):
    """The locations of one object, by the addresses of their keys."""

    address: int
    ref: "weakref.ref[object] | None"
    kind: int  # the address of its class, which is all that tells an object with no weak reference
    box: Box | None  # which is among its locations too
    label: str | None
    returned_in: int  # the latest step in which watched code returned it

    def __init__(self, owner: object, on_death: object) -> None:
        self.address, self.kind = address_of(owner), address_of(type(owner))
        self.ref = weak_reference(owner, on_death) if takes_weak_references(owner) else None
        self.box = self.label = None
        self.returned_in = 0

    def is_of(self, owner: object) -> bool:
        return self.kind == address_of(type(owner)) if self.ref is None else refers_to(self.ref, owner)

    def discard(self, location: Location) -> None:
        self.remove(address_of(location.key), location)
        if location is self.box:
            self.box = None


@final
class Locations:
    forgotten: int  # how many were dropped that could have mattered
    lost_cause: int  # the tick of the latest write that was dropped, and that could explain an error
    lost_outcome: int  # and of the latest that settled a future which is still there
    lost_stores: LostStores
    _owners: Table[Owner]
    _by_reference: Table[Owner]
    _room: int  # how many more may be made before the next sweep
    _on_classes: Table[str]  # the attributes that have a location on some class
    _dead: list[object]  # the references to owners that have died
    _note_death: object

    def __init__(self) -> None:
        self.forgotten = self.lost_cause = self.lost_outcome = 0
        self._owners, self._dead = Table(), []
        # No Python code runs when an owner dies: an error from a signal handler would be lost in it.
        self._note_death = self._dead.append
        self.clear()

    def clear(self) -> None:
        """A probe that is under way goes on with what it holds, which nothing leads to any more."""
        known: Owner
        location: Location
        old, self._owners, self._room = self._owners, Table(), MOST_IDLE
        self._by_reference, self._on_classes, self.lost_stores = Table(), Table(), LostStores()
        if is_compiled():  # there, the garbage collector does not see these records
            for known in old.entries():
                for location in known.entries():
                    location.forget()

    def find(self, owner: object, key: object) -> Location | None:
        """The key is an interned name, or a marker."""
        known: Owner | None = self._owner_of(owner)
        return None if known is None else known.get(address_of(key))

    def _owner_of(self, owner: object) -> Owner | None:
        known: Owner | None = self._owners.get(address_of(owner))
        if known is None or known.is_of(owner):
            return known
        self._drop(known)
        return None

    def note_birth(self, owner: object) -> None:
        """Of an object with no weak reference, that is the only sign that the one at its address has died."""
        known: Owner | None = self._owners.get(address_of(owner))
        if known is not None:
            self._drop(known)

    def known_by_address(self, owner: object) -> Owner | None:
        """What has no weak reference and is at its address, or was."""
        known: Owner | None = self._owners.get(address_of(owner))
        return known if known is not None and known.ref is None else None

    def note_likely_birth(self, known: Owner, tick: int) -> None:
        """Unwatched code gave the only reference to it. It may come from a pool, so the stamps on it stay."""
        location: Location
        is_read: bool = False
        for location in known.entries():
            is_read = _forget_writes(location, tick) or is_read
        if not is_read:
            self._drop(known)

    def is_on_a_class(self, name: str) -> bool:
        return self._on_classes.get(address_of(name)) is not None

    def at(self, address: int, key: object) -> Location | None:
        known: Owner | None = self._owners.get(address)
        return None if known is None else known.get(address_of(key))

    def inside(self, token: Token) -> list[Location]:
        """What is known of an object: its attributes, and the containers that those were last seen to hold."""
        location: Location
        found: list[Location] = []
        for location in self._entries_of(token):
            found.append(location)
            for box in self._entries_of(location.token):
                if isinstance(box, Box):
                    found += [box] if box.shape is None else [box, box.shape]
        return found

    def _entries_of(self, token: Token) -> list[Location]:
        known: Owner | None = self._owners.get(int(token.imag)) if type(token) is complex and token.imag > 0 else None
        return [] if known is None else known.entries()

    def attribute(self, owner: object, name: str) -> Location:
        location = self.find(owner, name)
        return self.add_attribute(owner, name) if location is None else location

    def add_attribute(self, owner: object, name: str) -> Location:
        if is_class(owner):
            self._on_classes.put(address_of(name), name)
        return self._add(owner, Location(address_of(owner), name, _ITEM))

    def aspect(self, owner: object, marker: object) -> Location:
        """Something about an object that is no attribute, such as who last asked for a lock."""
        location = self.find(owner, marker)
        return self._add(owner, Location(address_of(owner), marker, _WHOLE)) if location is None else location

    def find_box(self, container: object) -> Box | None:
        known: Owner | None = self._owner_of(container)
        return None if known is None else known.box

    def box(self, container: object) -> Box:
        box = self.find_box(container)
        if box is None:
            box = Box(address_of(container), None, _WHOLE)
            self._add(container, box)
        return box

    def shape(self, box: Box) -> Location:
        if box.shape is None:
            box.shape = Location(box.address, None, _SHAPE)
            box.shape.is_item, box.shape.ref = True, box.ref
        return box.shape

    def find_item(self, box: Box, key: object) -> Location | None:
        if box.alias is not None and type(key) is str:
            return self.item(box, key)
        return item_in(box, key)

    def item(self, box: Box, key: object) -> Location:
        if box.alias is not None and box.alias.ref is not None and type(key) is str:
            owner = box.alias.ref()
            if owner is not None:
                return self.attribute(owner, sys.intern(key))
        location: Location | None = item_in(box, key)
        if location is None:
            location = Location(box.address, key, _ITEM)
            location.is_item, location.ref, location.is_opaque = True, box.ref, box.is_opaque
            add_item(box, location)
            self._room -= 1
        return location

    def _add(self, owner: object, location: Location) -> Location:
        """For a key that `find` has just missed."""
        known: Owner | None = self._owners.get(address_of(owner))
        if known is None or not known.is_of(owner):
            known = self._add_owner(owner)
        location.is_item, location.ref = location.extent is _WHOLE, known.ref
        if not location.is_item:
            if known.label is None or known.ref is None:
                known.label = owner_label(owner)
            location.owner = known.label
        elif isinstance(location, Box):
            known.box = location
        known.put(address_of(location.key), location)
        self._room -= 1
        return location

    def _add_owner(self, owner: object) -> Owner:
        known: Owner | None
        self.note_birth(owner)
        if self._dead:
            dead = self._dead[:]  # another thread may take them too. The next sweep finds any that both miss
            del self._dead[: len(dead)]
            for reference in dead:
                known = self._by_reference.get(address_of(reference))
                if known is not None:
                    self._drop(known)
        known = Owner(owner, self._note_death)
        self._owners.put(known.address, known)
        if known.ref is not None:
            self._by_reference.put(address_of(known.ref), known)
        return known

    def _drop(self, known: Owner) -> None:
        location: Location
        self._owners.remove(known.address, known)
        if known.ref is not None:
            self._by_reference.remove(address_of(known.ref), known)
        for location in known.entries():
            self._room += _size_of(location)
            location.forget()

    def tidy(self) -> None:
        """Called where no probe holds a location that it has yet to use."""
        if self._room < 0:
            self._sweep()

    def _sweep(self) -> None:
        known: Owner
        location: Location
        self._room = MOST_IDLE  # another thread may come by
        ticks: list[list[int]] = [[], [], []]
        for known in self._owners.entries():
            if known.ref is not None and refers_to(known.ref, None):
                self._drop(known)
                continue
            for location in known.entries():
                _rank(location, ticks)
        least = [
            _least_kept(ticks[0], MOST_IDLE),
            _least_kept(ticks[1], MOST_OF_INTEREST),
            _least_kept(ticks[2], MOST_ALIVE),
        ]
        kept: int = 0
        for known in self._owners.entries():
            for location in known.entries():
                count: int = self._prune(location, least)
                if not count:
                    known.discard(location)
                kept += count
            if known.is_empty():
                self._drop(known)
        self._room = max(MOST_IDLE, kept)

    def _prune(self, location: Location, least: list[int]) -> int:
        """Returns how many locations remain of it."""
        count: int = self._prune_parts(location, least) if isinstance(location, Box) else 0
        if count or not _may_go(location):
            return count + 1
        if _latest(location) >= least[_group_of(location)]:
            return 1
        last = location.last
        store: Access | None = _store_to_read_back(location)
        if _matters_already(location):
            self.forgotten += 1
        elif store is not None:
            self.lost_stores.add(store)
        if last is not None and last.tick > self.lost_cause and last.leaves_nothing():
            self.lost_cause = last.tick
        elif last is not None and last.tick > self.lost_outcome and location.key is SETTLED:
            self.lost_outcome = last.tick
        location.forget()
        return 0

    def _prune_parts(self, box: Box, least: list[int]) -> int:
        item: Location
        count: int = 0
        for item in _items_of(box):
            last = item.last
            if self._prune(item, least):
                count += 1
            else:
                drop_item(box, item)
                if last is not None and last.tick > box.write_lost_at:
                    box.write_lost_at = last.tick
        return count if box.shape is None else count + self._prune(box.shape, least)


def _as_box(location: Location) -> Box | None:
    return location if isinstance(location, Box) else None


def _items_of(box: Box) -> list[Location]:
    return [] if box.items is None else list(box.items.values())


def _size_of(location: Location) -> int:
    box = _as_box(location)
    return 1 if box is None or box.items is None else 1 + len(box.items)


def _forget_writes(location: Location, tick: int) -> bool:
    """Returns whether a stamp depends on it, or on a part of it."""
    item: Location
    box = _as_box(location)
    is_read: bool = False
    if box is not None:
        is_read = box.shape is not None and _forget_writes(box.shape, tick)
        for item in _items_of(box):
            if _forget_writes(item, tick):
                is_read = True
            else:
                drop_item(box, item)
        box.clearing = box.removals = box.deferred = None
    location.last, location.last_blind, location.trace, location.reborn_at = None, None, None, tick
    return is_read or location.pending is not None or location.stale is not None or location.carried is not None


def _may_go(location: Location) -> bool:
    """A read that a call or an object holds is never dropped."""
    if location.is_recent_carrier and location.carried is not None:
        return False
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
    item: Location
    if _may_go(location):
        ticks[_group_of(location)].append(_latest(location))
    box = _as_box(location)
    if box is not None:
        if box.shape is not None:
            _rank(box.shape, ticks)
        for item in _items_of(box):
            _rank(item, ticks)


def _group_of(location: Location) -> int:
    if location.ref is not None and not location.is_item:
        return 2
    return 1 if _matters_already(location) or _store_to_read_back(location) is not None else 0


def _matters_already(location: Location) -> bool:
    if location.stale or (location.carried is not None and location.ref is not None):
        return True
    box = _as_box(location)
    return box is not None and box.deferred is not None


def _store_to_read_back(location: Location) -> Access | None:
    """It may be for as long as its task lives, and its owner or else its call."""
    store: Access | None = None if location.last is None else location.last.blind_store()
    if store is None or location.extent is not _ITEM or store.actor.task_address == 0:
        return None
    return store if location.ref is not None or store.is_under_way() else None


def _latest(location: Location) -> int:
    box = _as_box(location)
    deferred = None if box is None else box.deferred
    if deferred is not None:
        adds, removes = deferred.adds, deferred.removes
        return max(deferred.step, 0 if adds is None else adds.tick, 0 if removes is None else removes.tick)
    if location.last is not None:
        return max(location.last.tick, location.read_in)
    cargo: Cargo
    for cargo in location.carried or ():
        return max(cargo.tick, location.read_in)
    return location.read_in


def _least_kept(ticks: list[int], most: int) -> int:
    return 1 if len(ticks) <= most else sorted(ticks)[-most] + 1
