"""Keeps the items of one container's location.

A small container can have had thousands of keys, each with its last write. So a change to all of it visits only the
items that it can concern, which are listed from the first such change on.
"""

from typing import Any, Final

from awaitsan.rules.case import Token, agree
from awaitsan.watching.keys import key_of
from awaitsan.watching.records import Access, Actor, Box, Location

_MOST_REMOVALS: Final = 16
_MOST_CLEARED: Final = 256
_NO_KEYS = frozenset[int]()


def item_in(box: Box, key: object) -> Location | None:
    item: Location | None = None if box.items is None else box.items.get(key)
    if item is not None and box.clearing is not None:
        if item.last is not None and item.last.tick < box.clearing.tick:
            item.last = box.clearing  # which passed over it
        if box.uncleared is not None:
            box.uncleared[item] = None
    return item


def add_item(box: Box, item: Location) -> None:
    if box.items is None:
        box.items = {}
    box.items[item.key] = item
    if box.uncleared is not None:
        box.uncleared[item] = None
    if box.positions is not None and type(item.key) is int:
        box.positions[item] = None


def drop_item(box: Box, item: Location) -> None:
    if box.items is not None:
        box.items.pop(item.key, None)
    if box.stamped is not None:
        box.stamped.pop(item, None)
    if box.claimed is not None:
        box.claimed.pop(item, None)
    if box.uncleared is not None:
        box.uncleared.pop(item, None)
    if box.positions is not None:
        box.positions.pop(item, None)


def note_stamps_on(box: Box, item: Location) -> None:
    if item.pending is not None and item.is_item:  # and no attribute, which would outlive its location here
        if box.stamped is None:
            box.stamped = {}
        box.stamped[item] = None


def take_stamped(box: Box, writer: Actor) -> list[Location]:
    """The items that an unnamed write has to visit. The writer's last has done all there is to do for its own reads."""
    stamped, box.stamped = box.stamped, None
    if box.claimant == writer.number:
        return list(stamped or ())
    claimed, box.claimed, box.claimant = box.claimed, None, writer.number
    return list((claimed or {}) | (stamped or {}))


def note_claimed(box: Box, item: Location) -> None:
    claimed = box.claimed
    if claimed is None:
        claimed = box.claimed = {}
    claimed[item] = None


def indexed_items(box: Box) -> list[Location]:
    item: Location
    positions = box.positions
    if positions is None:
        positions = box.positions = {}
        for item in list((box.items or {}).values()):
            if type(item.key) is int:
                positions[item] = None
    return list(positions)


def note_removal(box: Box, removal: Access) -> None:
    removal.is_kept = True
    if box.removals is None:
        box.removals = []
    elif len(box.removals) >= _MOST_REMOVALS:
        oldest: Access = box.removals.pop(0)
        box.removal_lost_at = oldest.tick
    box.removals.append(removal)


def removal_of(box: Box, key: object, member: Token) -> Access | None:
    """The latest that took this member, by its value or its index, or that does not say what it took."""
    removal: Access
    for removal in [] if box.removals is None else box.removals[::-1]:
        if removal.key is None or removal.key == key or agree(removal.before, member):
            return removal
    return box.clearing


def emptier_of(box: Box, key: object, item: Location | None, is_mapping: bool) -> Access | None:
    """The write that names no key and may be why this item is missing."""
    last = box.last
    if last is not None and last.is_removal() and not (is_mapping and last.key is not None):
        return last
    return clearing_of(box, key) if item is None or item.last is None else None


def clearing_of(box: Box, key: object) -> Access | None:
    """The latest, if it is known to have taken that key, whatever was done to others since."""
    clearing = box.clearing
    if clearing is None:
        return None
    if box.cleared is not None:
        return clearing if hash(key) in box.cleared else None
    return clearing if type(key) is int and -clearing.size <= key < clearing.size else None


def note_cleared_keys(box: Box, container: Any, base: Any) -> None:
    box.cleared = None if base is not dict and base is not set and not box.is_opaque else _NO_KEYS
    if (base is dict or base is set) and base.__len__(container) <= _MOST_CLEARED:
        box.cleared = frozenset([hash(key_of(key)) for key in list(base.__iter__(container))])


def note_any_key_may_be_back(box: Box) -> None:
    box.uncleared = None


def parts_to_clear(box: Box, clearing: Access, is_sequence: bool) -> list[Location]:
    """It passes over a key that an earlier clearing took and nobody has touched since, unless a window has it."""
    item: Location
    actor, items = clearing.actor, box.uncleared
    box.clearing, box.removals, clearing.is_kept = clearing, None, True
    if items is None:
        items = dict.fromkeys((box.items or {}).values())
    elif is_sequence:
        items.update(dict.fromkeys(indexed_items(box)))
    if actor.revisits:
        items.update(actor.items_to_clear_in(box.address))
    if actor.parent is not None and actor.parent.revisits:
        items.update(actor.parent.items_to_clear_in(box.address))
    parts = [box, *items] if box.shape is None else [box, box.shape, *items]
    uncleared = box.uncleared = {}
    for item in parts:
        if item.key is not None and item.pending is not None:
            uncleared[item] = None
    return parts
