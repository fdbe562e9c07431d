"""Probes on the items of dicts, lists, sets, deques, their subclasses, and other mappings."""

from collections import defaultdict
from typing import Any

from awaitsan.faults import fault
from awaitsan.plan import COMPARED, DELETES, OF_THE_END
from awaitsan.probes.mutations import MISSING, Mutator
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, Token
from awaitsan.watching.deferred import catch_up, note_registration
from awaitsan.watching.items import emptier_of, note_stamps_on
from awaitsan.watching.keys import key_of, member_of
from awaitsan.watching.native import class_with, is_unshared
from awaitsan.watching.records import Access, Actor, Box, Location, Stamp
from awaitsan.watching.values import (
    OPAQUE,
    base_of,
    is_bound_method,
    is_immutable,
    peek_item,
    position,
    size_of,
    token_of,
)

_READ, _USE, _SET, _UPDATE, _APPEND, _REMOVE = Op.READ, Op.USE, Op.SET, Op.UPDATE, Op.APPEND, Op.REMOVE
_factory_of = vars(defaultdict)["default_factory"].__get__


class ContainerProbe(Mutator):
    def item(self, container: Any, key: Any) -> Any:
        """`container[key]`."""
        try:
            if self.is_on():
                self._read_item(container, key)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(key)
        return container

    def begin(self, container: Any, key: Any) -> Any:
        """The read of `container[key] += await f()`."""
        try:
            if self.is_on() and not self.hold_for_extension(peek_item(container, self.kind_of(container), key)):
                self._read_item(container, key)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(key)
        return container

    def kept(self, container: Any, key: Any) -> None:
        """The task has stored a value, and keeps it in a local too."""
        try:
            base = self.kind_of(container) if self.is_on() else None
            if base is not None:
                self._hold_item(container, base, key, token_of(peek_item(container, base, key)))
        except Exception as error:
            fault(error)

    def member(self, key: Any, container: Any) -> Any:
        """`key in container`."""
        try:
            if self.is_on():
                self._read_item(container, key)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(container)
        return key

    def __getitem__(self, container: Any) -> Any:
        """A read of the whole."""
        if is_immutable(container):
            return container
        try:
            base = self.kind_of(container) if self.is_on() else None
            if base is not None:
                self.read_whole(container, base)
        except Exception as error:
            fault(error)
        return container

    def returned(self, result: Any) -> Any:
        """A read of the whole of what a call gave. One that nothing else refers to is nobody's state."""
        return result if is_immutable(result) or is_unshared(result) else self[result]

    def store(self, value: Any, container: Any, key: Any) -> Any:
        """`container[key] = value`."""
        try:
            if self.is_on():
                self._write_item(container, key, token_of(value), _SET)
        except Exception as error:
            fault(error)
        if self.keeps & 2:
            self.keep(key)
        if self.keeps & 1:
            self.keep(container)
        return value

    def write(self, container: Any, key: Any, value: Any = UNKNOWN) -> Any:
        """A store whose value may not be at hand, such as one target of several."""
        try:
            if self.is_on():
                self._write_item(container, key, token_of(value), _SET)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(key)
        return container

    def update(self, container: Any, key: Any) -> Any:
        try:
            if self.is_on():
                self._update_item(container, key)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(key)
        return container

    def delete(self, container: Any, key: Any) -> Any:
        try:
            if self.is_on():
                self._write_item(container, key, ABSENT, _REMOVE)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(key)
        return container

    def splice(self, container: Any) -> Any:
        try:
            base = base_of(container) if self.is_on() else None
            if base is not None and base is not dict and base is not set:
                self.set_slice(container, base)
        except Exception as error:
            fault(error)
        return container

    def augment(self, value: Any, local: Any) -> Any:
        """`local += value`, which changes a container in place."""
        if is_immutable(local):
            return value
        try:
            base = base_of(local) if self.is_on() else None
            if base is not None:
                self.extend_in_place(local, base, value if self.name == "merge" else UNKNOWN)
        except Exception as error:
            fault(error)
        return value

    def mutate(self, container: Any) -> Any:
        """The first argument of a function such as `heappush`."""
        try:
            if self.is_on() and base_of(container) is list:
                self.call_method(container, list, MISSING, MISSING)
        except Exception as error:
            fault(error)
        return container

    def call(self, method: Any, first: Any = MISSING, second: Any = MISSING) -> Any:
        """`container.method(first, second)`, just before the call."""
        try:
            if self.is_on() and is_bound_method(method):
                self._call(method.__self__, first, second)
        except Exception as error:
            fault(error)
        if self.keeps & 2:
            self.keep(second)
        if self.keeps & 1:
            self.keep(first)
        return method

    def call_on(self, container: Any) -> Any:
        """A method whose arguments say nothing about keys."""
        try:
            if self.is_on():
                self._call(container, MISSING, MISSING)
        except Exception as error:
            fault(error)
        return container

    def defer(self, container: Any) -> Any:
        """One of its methods is being registered as a callback."""
        try:
            base = base_of(container) if self.is_on() else None
            if base is not None:
                box, op = self.box_of(container, base), _REMOVE if self.plan.flags & DELETES else _APPEND
                catch_up(self.watch, box, container, base)
                registration = self.watch.access(self, self.roster.running(), op, UNKNOWN, UNKNOWN)
                note_registration(self.watch, registration, box, container, base)
        except Exception as error:
            fault(error)
        return container

    def operand(self) -> Any:
        return self.take_back()

    def _catch_up(self, box: Box, container: object, base: Any, stamp: Stamp | None) -> None:
        if box.deferred is not None:
            catch_up(self.watch, box, container, base)
            if stamp is not None:
                stamp.tick = self.roster.next_tick()  # this read comes after what the callback did

    def _call(self, container: object, first: object, second: object) -> None:
        if self.name == "get":
            self._read_item(container, first)
            return
        base = self._kind_to_change(container)
        if base is not None:
            self.call_method(container, base, first, second)
            if self.opens and self.name == "setdefault":
                self._read_default(container, base, first, None if second is MISSING else second)

    def _kind_to_change(self, container: object) -> Any:
        base = self.kind_of(container)
        if base is None or base is OPAQUE:
            self.change_within(container)
        return base

    def _read_default(self, container: object, base: Any, key: object, default: object) -> None:
        """`setdefault` also reads the item. A task that may have added it has claimed it."""
        old = peek_item(container, base, key)
        stamp: Stamp | None = self._hold_item(container, base, key, token_of(default if old is ABSENT else old))
        if stamp is not None:
            stamp.is_claimed = old is ABSENT or old is UNKNOWN

    def _hold_item(self, container: object, base: Any, key: object, token: Token) -> Stamp | None:
        """Opens a window on an item that the task has only just written, or tried to."""
        stamp: Stamp | None = self.watch.holders.begin(self, self.roster.running())
        if stamp is not None:
            box = self.box_of(container, base)
            self._catch_up(box, container, base, stamp)
            item = self.locations.item(box, position(container, base, key))
            self.watch.holders.open(stamp, item, token)
            note_stamps_on(box, item)
        return stamp

    def _write_item(self, container: object, key: object, token: Token, op: Op) -> None:
        base = self._kind_to_change(container)
        if base is not None and type(key) is not slice:
            self.set_item(container, base, key, token, op)

    def _update_item(self, container: object, key: object) -> None:
        base = self.kind_of(container)
        if base is None or type(key) is slice:
            return
        old = peek_item(container, base, key)
        inner = base_of(old)
        if inner is None:
            self.replace_item(container, base, key, old, UNKNOWN, _UPDATE)
        else:
            self.extend_in_place(old, inner, UNKNOWN)  # the item keeps the same object

    def _read_item(self, container: object, key: object) -> None:
        base = self.kind_of(container)
        if base is None:
            return
        watch, actor = self.watch, self.roster.running()
        self.locations.tidy()
        is_in_sequence = self.is_membership_test and base is not dict and base is not set and base is not OPAQUE
        if base is dict and type(container) is not dict and not self.name and not self.is_membership_test:
            if _has_a_default(container) and peek_item(container, base, key) is ABSENT:
                self.insert_default(container, key_of(key))
        stamp: Stamp | None = watch.holders.begin(self, actor) if self.opens else None
        is_needed = stamp is not None or self.may_precede_store or watch.is_traced(self)
        box: Box | None = self.box_of(container, base) if is_needed else self.locations.find_box(container)
        if box is None:
            return
        self._catch_up(box, container, base, stamp)
        place = member_of(key) if is_in_sequence else position(container, base, key)
        item: Location | None = self.locations.item(box, place) if is_needed else self.locations.find_item(box, place)
        if item is not None and place is not key and type(key) is int and key < 0:
            item.is_from_end = True
        is_more = item is not None and watch.glance(self, actor, item)
        is_more = is_more or _has_stamp(actor, box) or _has_stamp(actor, box.shape)
        if self.is_asserted and base is not dict and type(key) is int and not is_in_sequence:
            self._hear_of_shift(actor, box, key < 0)
        emptied: Access | None = emptier_of(box, place, item, base is dict)
        if emptied is not None and emptied.actor is actor:
            emptied = None
        if not is_more and stamp is None and emptied is None:
            return
        token = UNKNOWN if is_in_sequence else self._token_at(container, base, key)
        if token is not ABSENT:
            emptied = None
        if is_more or emptied is not None:
            is_use = self.is_dereferenced or not (self.name or self.is_membership_test)
            access = watch.access(self, actor, _USE if is_use else _READ, token, UNKNOWN)
            access.key, access.is_tolerant = place, self.is_membership_test
            if emptied is not None:
                watch.hear(access, box, emptied)
            if is_more:
                stamps = watch.revisits(actor, box, watch.revisits(actor, box.shape, watch.revisits(actor, item, None)))
                watch.read(access, self.locations.item(box, place), stamps)
        if stamp is not None and item is not None:
            watch.holders.open(stamp, item, token)
        if item is not None and (base is dict or base is set):
            note_stamps_on(box, item)

    def _hear_of_shift(self, actor: Actor, box: Box, is_from_end: bool) -> None:
        """As where `assert stack[-1] is self` finds what another task has pushed."""
        last = box.last
        if last is None or not self.plan.flags & COMPARED:  # with a value that the task kept
            return
        if last.moves_items or (is_from_end and (last.op is _APPEND or last.op is _REMOVE)):
            self.watch.hear(self.watch.access(self, actor, _READ, UNKNOWN, UNKNOWN), box, last)

    def _token_at(self, container: object, base: Any, key: object) -> Token:
        value = peek_item(container, base, key)
        if value is ABSENT and base is dict and type(container) is not dict and not self.name:
            if not self.is_membership_test and class_with(type(container), "__missing__") is not None:
                return UNKNOWN
        return token_of(value)

    def read_whole(self, container: object, base: Any) -> Stamp | None:
        part: Location
        watch, actor = self.watch, self.roster.running()
        stamp: Stamp | None = watch.holders.begin(self, actor) if self.opens else None
        is_needed = stamp is not None or watch.is_traced(self)
        box: Box | None = self.box_of(container, base) if is_needed else self.locations.find_box(container)
        if box is None:
            return None
        self._catch_up(box, container, base, stamp)
        reads_shape = self.reads_shape or (self.reads_keys and base is dict)
        stamps: list[Stamp] | None = None
        if actor.revisits:
            stamps = watch.revisits(actor, box.shape, watch.revisits(actor, box, None))
            is_sequence = base is not dict and base is not set
            # Which keys a mapping has says nothing about one value, nor does a length that no branch tests.
            if actor.has_items_in(box.address) and (not reads_shape or (is_sequence and watch.is_tested(self, actor))):
                for part in actor.items_revisited_in(box.address):
                    stamps = watch.revisits(actor, part, stamps)
        has_use = is_needed or stamps is not None or box.shape is not None
        location = self.locations.shape(box) if reads_shape and has_use else box
        if watch.glance(self, actor, location) or stamps is not None:
            access = watch.access(self, actor, _READ, size_of(container, base), UNKNOWN)
            watch.read(access, location, stamps)
        if stamp is not None:
            watch.holders.open(stamp, location, size_of(container, base))
            last: Access | None = box.last
            if last is not None and last.op is _APPEND and last.prepares_for(stamp) and self.plan.flags & OF_THE_END:
                stamp.is_claimed = True  # the last item is its own
        return stamp


def _has_a_default(mapping: object) -> bool:
    return issubclass(type(mapping), defaultdict) and _factory_of(mapping) is not None


def _has_stamp(actor: Actor, location: Location | None) -> bool:
    return location is not None and actor.may_revisit(location)
