"""Turns each way of changing a container into a write on the right locations."""

import builtins
import weakref
from collections import Counter
from typing import Any, Final

from awaitsan.plan import CAUGHT, SENT
from awaitsan.probes.probe import Probe
from awaitsan.rules.case import ABSENT, STRUCTURAL, UNKNOWN, Marker, Op, Token
from awaitsan.watching.deferred import allow_for, catch_up
from awaitsan.watching.items import (
    drop_item,
    emptier_of,
    indexed_items,
    item_in,
    note_any_key_may_be_back,
    note_cleared_keys,
    note_removal,
    note_stamps_on,
    parts_to_clear,
    removal_of,
)
from awaitsan.watching.iterators import is_unwatched_collection
from awaitsan.watching.keys import is_plain_key, key_of, member_of
from awaitsan.watching.layouts import few_parts_of
from awaitsan.watching.native import class_with, has_one_holder, refers_to
from awaitsan.watching.records import Access, Actor, Box, Location, Stamp
from awaitsan.watching.values import OPAQUE, base_of, is_immutable, peek_item, position, size_of, token_again, token_of
from awaitsan.watching.working import note_replaced
from awaitsan.watching.writes import (
    judge_second_insert,
    note_attempt,
    note_freed,
    note_possible,
    note_unnamed,
    note_write,
    overwrite,
    overwrite_item,
)

MISSING = Marker("no argument")

_READ, _SET, _UPDATE, _INSERT, _APPEND = Op.READ, Op.SET, Op.UPDATE, Op.INSERT, Op.APPEND
_REMOVE, _CLEAR, _REORDER, _USE = Op.REMOVE, Op.CLEAR, Op.REORDER, Op.USE
_SLICES = {"clear": Op.CLEAR, "replace": Op.SET, "cut": Op.REMOVE, "splice": Op.APPEND}
_REORDERERS = frozenset({"sort", "reverse", "rotate", "move_to_end"})
_FROZEN_DICT = getattr(builtins, "frozendict", dict)  # from 3.15
_MANY_KEYS: Final = 256

# What else there is to say of a change.
_SHIFTS: Final = 1  # an index may name another item afterwards
_AT_END: Final = 2
_TOLERANT: Final = 4
_IDLE: Final = 8  # it finds nothing to change


class Mutator(Probe):
    def kind_of(self, candidate: object) -> Any:
        """The built-in container that it is, OPAQUE for a mapping from an unwatched library, or None."""
        if type(candidate) is dict or type(candidate) is list:
            return type(candidate)
        kind, met = type(candidate), self.met
        if (met is not None and refers_to(met, kind)) or is_immutable(candidate):
            return None
        base = base_of(candidate)
        if base is not None:
            return base
        if not self.watch.layouts.may_be_mapping(kind):
            self.met = weakref.ref(kind)
            return None
        is_known = self.locations.find_box(candidate) is not None
        return OPAQUE if is_known or self.watch.layouts.is_opaque_mapping(candidate) else None

    def box_of(self, container: object, base: Any) -> Box:
        box = self.locations.box(container)
        box.is_opaque = base is OPAQUE
        return box

    def displaced(self, access: Access, old: object) -> Box | None:
        """The container that a store takes the place of, if the writer may have read it."""
        if not access.actor.revisits or access.before == access.token:
            return None
        return self.locations.find_box(old)

    def change_within(self, owner: object) -> None:
        """A write to a library's collection, which a loop may be walking."""
        if is_unwatched_collection(type(owner)):
            for part in few_parts_of(owner):
                base = base_of(part)
                box: Box | None = None if base is None else self.locations.find_box(part)
                if box is not None and box.shape is not None and not _is_unread(box.shape):
                    access = self.watch.access(self, self.roster.running(), _UPDATE, UNKNOWN, UNKNOWN)
                    access.size = size_of(part, base)
                    note_possible(self.watch, access, box.shape)

    def set_item(self, container: object, base: Any, key: object, token: Token, op: Op) -> None:
        old = peek_item(container, base, key)
        if has_one_holder(old) and not is_plain_key(old):
            box: Box | None = self.locations.find_box(container)
            if box is not None:
                note_freed(self.roster.running(), item_in(box, position(container, base, key)))
        self.replace_item(container, base, key, old, token, op)

    def replace_item(self, container: object, base: Any, key: object, old: object, token: Token, op: Op) -> None:
        is_mapping = base is dict or base is OPAQUE
        if (old is ABSENT or old is None) if op is _UPDATE else (old is ABSENT and op is _SET and not is_mapping):
            self._hear_who_took_it(container, base, key, old)
        if base is dict and op is not _REMOVE and self._overwrite_item(container, key, old, token, op):
            return
        if old is ABSENT and op is not _REMOVE:
            if not is_mapping:
                return  # it is about to raise IndexError
            op = _INSERT if op is _SET else _APPEND
        how: int = 0 if op is not _REMOVE else _IDLE if old is ABSENT else 0 if is_mapping else _SHIFTS
        start: int = _start_of(container, base, key) if how == _SHIFTS else 0
        self._apply(container, base, op, position(container, base, key), old, token, how, start)

    def _hear_who_took_it(self, container: object, base: Any, key: object, old: object) -> None:
        """The write needs an item, and is likely to fail."""
        box: Box | None = self.locations.find_box(container)
        if box is None or (old is ABSENT and class_with(type(container), "__missing__") is not None):
            return
        place = position(container, base, key)
        item: Location | None = self.locations.find_item(box, place)
        if not (item is not None and self.hear_who_emptied(item, item.last, old)) and old is ABSENT:
            self.hear_who_emptied(box, emptier_of(box, place, item, base is dict), old)

    def hear_who_emptied(self, location: Location, last: Access | None, old: object) -> bool:
        if last is None or not last.leaves_nothing():
            return False
        self.watch.hear(self.watch.access(self, self.roster.running(), _USE, token_of(old), UNKNOWN), location, last)
        return True

    def _overwrite_item(self, container: object, key: object, old: object, token: Token, op: Op) -> bool:
        """The usual store under a key that is there, in a mapping that nobody has a stamp on."""
        if old is ABSENT or old is UNKNOWN:
            return False
        box: Box | None = self.locations.find_box(container)
        if box is None or box.items is None or not is_plain_key(key):
            return False
        item: Location | None = item_in(box, key)
        if item is None or not _is_unread(box.shape):
            return False
        before = token_again(old, item.token)
        return overwrite_item(self.watch, self, self.roster.running(), item, box, op, before, token)

    def extend_in_place(self, container: object, base: Any, merged: object) -> None:
        """`merged` is the operand of `|=`, `+=` or `update`, or UNKNOWN."""
        if not self._merge_keys(container, base, merged):
            self._apply(container, base, _APPEND, None, UNKNOWN, UNKNOWN, 0)

    def hold_for_extension(self, value: object) -> bool:
        """`+= await f()` changes a container in place, which loses nothing. A stamp tells the later probe which."""
        base = base_of(value)
        stamp: Stamp | None = None if base is None else self.watch.holders.begin(self, self.roster.running())
        if stamp is not None:
            self.watch.holders.open(stamp, self.box_of(value, base), size_of(value, base))
        return base is not None

    def insert_default(self, container: object, key: object) -> None:
        """Indexing a defaultdict adds the key if it is missing, and so works whatever others did."""
        self._apply(container, dict, _INSERT, key, ABSENT, UNKNOWN, _TOLERANT)

    def set_slice(self, container: object, base: Any) -> None:
        """`items[a:b] = ...` and `del items[a:b]`. Only the whole slice overwrites what others added."""
        self._apply(container, base, _SLICES[self.name], None, UNKNOWN, UNKNOWN, _SHIFTS)

    def call_method(self, container: Any, base: Any, first: Any, second: Any) -> None:
        is_mapping = base is dict or base is OPAQUE
        if self.name == "append" and not is_mapping:
            self._append(container, base, first, 0, 0)
        elif self.name == "clear":
            if size_of(container, base):
                self._apply(container, base, _CLEAR, None, UNKNOWN, ABSENT, _SHIFTS)
            elif self.plan.flags & SENT:
                self._clear_again(container)
        elif self.name == "move_to_end" and first is not MISSING and peek_item(container, base, first) is ABSENT:
            how: int = _IDLE | (_TOLERANT if self.plan.flags & CAUGHT else 0)  # to catch its error is to check
            self._apply(container, base, _USE, key_of(first), ABSENT, ABSENT, how)
        elif self.name in _REORDERERS:
            self._apply(container, base, _REORDER, None, UNKNOWN, UNKNOWN, 0 if is_mapping else _SHIFTS)
        elif is_mapping:
            self._call_on_mapping(container, base, first, second)
        elif base is set:
            self._call_on_set(container, first, second)
        else:
            self._call_on_sequence(container, base, first, second)

    def _clear_again(self, container: object) -> None:
        """It changes nothing, but whoever has emptied it may have sent the same items."""
        box: Box | None = self.locations.find_box(container)
        actor: Actor = self.roster.running()
        stamps: list[Stamp] | None = None if box is None else self.watch.revisits(actor, box, None)
        if stamps is not None:
            access: Access = self.watch.access(self, actor, _CLEAR, UNKNOWN, ABSENT)
            access.is_tolerant = True
            self.watch.settle(access, stamps, None)

    def _take_any(self, container: object, base: Any) -> None:
        is_empty: bool = not size_of(container, base)
        self._apply(container, base, _REMOVE, None, ABSENT if is_empty else UNKNOWN, UNKNOWN, _IDLE if is_empty else 0)

    def _call_on_mapping(self, container: Any, base: Any, first: Any, second: Any) -> None:
        name = self.name
        if name == "popitem":
            self._take_any(container, base)
        elif (name == "pop" or name == "setdefault") and first is not MISSING:
            old, adds = peek_item(container, base, first), name == "setdefault"
            how: int = _TOLERANT if adds or second is not MISSING else 0
            if old is not UNKNOWN and (old is ABSENT) != adds:
                how |= _IDLE
            token = token_of(None if second is MISSING else second) if adds else ABSENT
            self._apply(container, base, _INSERT if adds else _REMOVE, key_of(first), old, token, how)
        elif name != "update" or not self._update_keys(container, base, first):
            self._apply(container, base, _UPDATE, None, UNKNOWN, UNKNOWN, 0)

    def _update_keys(self, container: object, base: Any, more: object) -> bool:
        """As `_merge_keys`, with the call's keywords too."""
        if not self._merge_keys(container, base, {} if more is MISSING and self.plan.keywords else more):
            return False
        for key in self.plan.keywords:
            self.set_item(container, base, key, UNKNOWN, _SET)
        return True

    def _call_on_set(self, container: Any, first: Any, second: Any) -> None:
        name = self.name
        if name == "pop":
            self._take_any(container, set)
        elif name == "add" and first is not MISSING:
            self._add(container, first)
        elif (name == "remove" or name == "discard") and first is not MISSING:
            old = peek_item(container, set, first)
            how: int = (_TOLERANT if name == "discard" else 0) | (_IDLE if old is ABSENT else 0)
            self._apply(container, set, _REMOVE, key_of(first), old, ABSENT, how)
        elif name == "update":
            self.extend_in_place(container, set, first if second is MISSING else UNKNOWN)
        else:
            self._apply(container, set, _REMOVE, None, UNKNOWN, UNKNOWN, _TOLERANT)

    def _add(self, container: object, member: object) -> None:
        old = peek_item(container, set, member)
        self._apply(container, set, _UPDATE if old is True else _APPEND, key_of(member), old, True, 0)

    def _merge_keys(self, container: object, base: Any, more: Any) -> bool:
        """`update` and `|=` write each key by itself, where the keys can be listed. False if any may be left over.

        A wide one names only keys that have a location. New ones would push all else out of the table.
        """
        kind = dict if type(more) is _FROZEN_DICT else type(more)
        if kind is not dict and kind is not list and kind is not set and kind is not tuple and kind is not frozenset:
            return False
        is_wide: bool = len(more) > _MANY_KEYS
        known: Box | None = None  # of a wide one
        if is_wide or base is list:
            box: Box | None = self.locations.find_box(container)
            if box is None or not box.items or not more:
                return False
            known = box if is_wide else None
        if base is set and kind is not dict:
            for member in list(more):
                if known is None or item_in(known, key_of(member)) is not None:
                    self._add(container, member)
        elif base is list and kind is list:
            for member in list(more):
                if known is None or item_in(known, member_of(member)) is not None:
                    self._append(container, list, member, 0, 0)
        elif kind is dict and _sets_items(container, base):
            for key, value in list(more.items()):
                if known is None or item_in(known, key_of(key)) is not None:
                    self.set_item(container, base, key, token_of(value), _SET)
        else:
            return False
        return not is_wide

    def _call_on_sequence(self, container: Any, base: Any, first: Any, second: Any) -> None:
        name = self.name
        if name == "pop" or name == "popleft":
            index = 0 if name == "popleft" else -1 if first is MISSING else first
            old = peek_item(container, base, index)
            if old is ABSENT:
                self._apply(container, base, _REMOVE, None, ABSENT, ABSENT, _IDLE)
            else:
                key = None if old is UNKNOWN else member_of(old)
                how: int = _SHIFTS | (_AT_END if type(index) is int and index == -1 else 0)
                old = old if self.plan.position else UNKNOWN  # only then does a rule ask which item it takes
                self._apply(container, base, _REMOVE, key, old, ABSENT, how, _start_of(container, base, index))
        elif name == "take_bytes":  # as `del buffer[:count]`
            self._apply(container, base, _REMOVE, None, UNKNOWN, UNKNOWN, _SHIFTS)
        elif name == "remove":
            old = UNKNOWN if size_of(container, base) else ABSENT
            key = member_of(first)
            self._hear_of_removal(self.box_of(container, base), key, first)
            self._apply(container, base, _REMOVE, key, old, ABSENT, _SHIFTS)
        elif name != "extend" or not self._merge_keys(container, base, first):
            item = first if name == "appendleft" else second if name == "insert" else MISSING
            start: int = _start_of(container, base, first) if name == "insert" else 0
            self._append(container, base, item, 0 if name == "extend" else _SHIFTS, start)

    def _hear_of_removal(self, box: Box, key: object, member: object) -> None:
        """Only the program's own `==` could tell whether the member is there. If not, this is why."""
        removal: Access | None = removal_of(box, key, token_of(member))
        actor: Actor = self.roster.running()
        if removal is not None and removal.actor is not actor:
            self.watch.hear(self.watch.access(self, actor, _USE, ABSENT, UNKNOWN), box, removal)
        elif box.removal_lost_at > self.locations.lost_cause:
            self.locations.lost_cause = box.removal_lost_at

    def _append(self, container: Any, base: Any, item: Any, how: int, start: int) -> None:
        box, actor = self.box_of(container, base), self.roster.running()
        is_plain = box.items is None and box.deferred is None and _is_unread(box.shape)
        if is_plain and overwrite(self.watch, self, actor, box, _APPEND, UNKNOWN, UNKNOWN):
            return
        key = None if item is MISSING else member_of(item)
        self._apply(container, base, _APPEND, key, UNKNOWN, UNKNOWN, how, start)

    def _apply(
        self, container: object, base: Any, op: Op, key: object, old: object, token: Token, how: int, start: int = 0
    ) -> None:
        """A shift leaves the items before `start` where they are."""
        watch, box = self.watch, self.box_of(container, base)
        actor: Actor = self.roster.running()
        catch_up(watch, box, container, base)
        access = watch.access(self, actor, op, token_of(old), token)
        access.key, access.size, access.is_tolerant = key, size_of(container, base), how & _TOLERANT != 0
        access.moves_items = how & _SHIFTS != 0 and not how & _AT_END and op is not _CLEAR
        access.start = start
        # Two tasks may each own a key. They cannot each own the end of a list.
        has_keys = base is dict or base is set or base is OPAQUE
        has_own = key is not None and (has_keys or not (how or op is _APPEND))
        access.is_unnamed = has_keys and key is None and op is not _CLEAR and op is not _REORDER and old is not ABSENT
        item: Location | None = None
        if key is not None:
            item = self.locations.item(box, key) if has_own else self.locations.find_item(box, key)
        if watch.observers or (key is None and op is not _CLEAR and op is not _REMOVE):
            note_any_key_may_be_back(box)  # or would be, in another order
        if op is _CLEAR:
            note_cleared_keys(box, container, base)
            touched = parts_to_clear(box, access, not has_keys)
        else:
            touched = self.touched(access, box, item, how & _SHIFTS != 0, start)
        if how & _IDLE:
            access.op = _READ if access.is_tolerant else op
            note_attempt(watch, access, box, box if item is None else item, touched)
            return
        if box.deferred is not None:
            allow_for(box.deferred, access, type(container))
        if item is not None and item.last is not None:
            if op is _REMOVE and old is UNKNOWN and has_keys and item.last.is_removal() and not access.is_tolerant:
                watch.hear(watch.access(self, actor, _USE, ABSENT, UNKNOWN), item, item.last)
            if base is OPAQUE:
                access.before = item.last.token
            if box.stale and item.last.has_stack:
                access.meet(item.last)
        if item is not None and op is _SET and box.shape is not None and box.shape.stale is not None:
            judge_second_insert(watch, access, item, box, box.shape)
        is_displacing = op is _SET or (op is _REMOVE and not self.name and not self._was_found_empty(old, actor))
        own = item if has_own and item is not None else box
        if op is _SET:
            note_replaced(access, own, old)
        note_write(watch, access, own, touched, self.displaced(access, old) if is_displacing else None)
        if access.is_unnamed:
            note_unnamed(watch, access, box, container)
        elif has_keys and item is not None:
            note_stamps_on(box, item)
        elif op is _REMOVE and not has_keys and old is not ABSENT:
            note_removal(box, access)

    def _was_found_empty(self, value: object, actor: Actor) -> bool:
        base = base_of(value)
        box: Box | None = None if base is None or size_of(value, base) else self.locations.find_box(value)
        return box is not None and (box if box.shape is None else box.shape).read_in == actor.step

    def touched(self, access: Access, box: Box, item: Location | None, shifts: bool, start: int) -> list[Location]:
        part: Location
        touched: list[Location] = [box] if item is None else [item, box]
        if box.shape is not None and (access.before is UNKNOWN or access.op in STRUCTURAL):
            touched.append(box.shape)
        if shifts and box.items is not None:
            for part in indexed_items(box):
                index: Any = part.key
                if part is not item:
                    if _is_unread(part) and part.trace is None:
                        drop_item(box, part)  # or each shift would take as long as the list is
                    elif part.is_from_end or index >= start:
                        touched.append(part)
        return touched


def _start_of(sequence: object, base: Any, index: object) -> int:
    """The position that an index names, or the first if that cannot be told."""
    size: int = size_of(sequence, base)
    if type(index) is not int or index < -size:
        return 0
    return size if index > size else index + size if index < 0 else index


def _sets_items(container: object, base: Any) -> bool:
    """Whether its `update` stores what it is given. A Counter's adds."""
    return (base is dict or base is OPAQUE) and not issubclass(type(container), Counter)


def _is_unread(location: Location | None) -> bool:
    return location is None or (location.pending is None and location.stale is None)
