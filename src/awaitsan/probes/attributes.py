"""Probes on attributes, module globals and closure cells."""

import sys
import weakref
from types import CellType, ModuleType
from typing import Any, final

from awaitsan.faults import fault
from awaitsan.probes.mutations import Mutator
from awaitsan.rules.case import ABSENT, UNKNOWN, Op, Token, agree, differ
from awaitsan.watching.carriers import load
from awaitsan.watching.layouts import (
    NOWHERE,
    Layout,
    classes_of,
    descriptor_of,
    has_place,
    inherited,
    is_covered,
    is_kept,
    is_watched,
    may_be_outdated,
    namespace_of,
    parts_of,
    peek_attribute,
)
from awaitsan.watching.native import address_of, class_value, class_with, has_one_holder, program_frame, refers_to
from awaitsan.watching.records import Access, Actor, Location, Stamp
from awaitsan.watching.values import base_of, is_immutable, token_again, token_of
from awaitsan.watching.working import note_replaced
from awaitsan.watching.writes import note_doubtful, note_freed, note_write, overwrite

_READ, _USE, _SET, _UPDATE, _REMOVE = Op.READ, Op.USE, Op.SET, Op.UPDATE, Op.REMOVE
_IN_DICT, _PER_THREAD, _BEHIND_HOOKS = Layout.IN_DICT, Layout.PER_THREAD, Layout.BEHIND_HOOKS
_BEHIND_DESCRIPTOR, _CACHED = Layout.BEHIND_DESCRIPTOR, Layout.CACHED


@final
class AttributeProbe(Mutator):
    _layout: Layout  # of the class that was met last
    _descriptor: int

    def __getitem__(self, owner: Any) -> Any:
        """A read."""
        try:
            if self.is_on():
                self._read(_holder_of(owner) if self.is_variable else owner, self.name)
        except Exception as error:
            fault(error)
        return owner

    def receiver(self, owner: Any) -> Any:
        """`owner.method(...)`."""
        try:
            if self.is_on() and self.roster.running().opaque_items:
                self._read_through(owner, self.name)
        except Exception as error:
            fault(error)
        return owner

    def begin(self, owner: Any) -> Any:
        """The read of `owner.name += await f()`."""
        try:
            if self.is_on():
                holder = _holder_of(owner) if self.is_variable else owner
                if not self.hold_for_extension(self._visible(holder, self.name)):
                    self._read(holder, self.name)
        except Exception as error:
            fault(error)
        return owner

    def kept(self, owner: Any) -> None:
        """The task has stored a value, and keeps it in a local too."""
        try:
            stamp: Stamp | None = self.watch.holders.begin(self, self.roster.running()) if self.is_on() else None
            if stamp is not None:
                self._open(owner, self.name, stamp)
        except Exception as error:
            fault(error)

    def store(self, value: Any, owner: Any) -> Any:
        """`owner.name = value`."""
        try:
            if self.is_on():
                self._write(owner, self.name, _SET, token_of(value))
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(owner)
        return value

    def write(self, owner: Any, value: Any = UNKNOWN) -> Any:
        """A store whose value may not be at hand, such as one target of several."""
        try:
            if self.is_on():
                self._write(owner, self.name, _SET, token_of(value))
        except Exception as error:
            fault(error)
        return owner

    def stored(self, variable: Any) -> None:
        """By `for` or `with`, which leave no room for a probe between the value and its store."""
        try:
            if self.is_on():
                holder = _holder_of(variable)
                self._replace(holder, self.name, _SET, UNKNOWN, token_of(self._peek(holder, self.name)), False)
        except Exception as error:
            fault(error)

    def update(self, owner: Any) -> Any:
        try:
            if self.is_on():
                self._update(owner, UNKNOWN)
        except Exception as error:
            fault(error)
        return owner

    def merge(self, value: Any, owner: Any) -> Any:
        """`owner.name |= value`, or `+= [...]`."""
        try:
            if self.is_on():
                self._update(owner, value)
        except Exception as error:
            fault(error)
        return value

    def delete(self, owner: Any) -> Any:
        try:
            if self.is_on():
                self._write(owner, self.name, _REMOVE, ABSENT)
        except Exception as error:
            fault(error)
        return owner

    def by_name(self, owner: Any, name: Any, value: Any = UNKNOWN) -> Any:
        """`getattr` and its like."""
        try:
            if self.is_on() and type(name) is str:
                if self.name == "setattr":
                    self._write(owner, sys.intern(name), _SET, token_of(value))
                elif self.name == "delattr":
                    self._write(owner, sys.intern(name), _REMOVE, ABSENT)
                else:
                    self._read(owner, sys.intern(name))
        except Exception as error:
            fault(error)
        if self.keeps & 2:
            self.keep(value)
        if self.keeps & 1:
            self.keep(name)
        return owner

    def operand(self) -> Any:
        return self.take_back()

    def namespace(self) -> Any:
        return program_frame().f_globals

    def _layout_of(self, owner: object, name: str) -> Layout:
        if name is self.name and self.met is not None and refers_to(self.met, type(owner)):
            if not may_be_outdated(self._layout) or self._descriptor == descriptor_of(type(owner), name):
                return self._layout
        layout = _IN_DICT if self.is_variable else self.watch.layouts.of(type(owner), name)
        if name is self.name:
            met: weakref.ref[object] = weakref.ref(type(owner))
            self._layout, self._descriptor, self.met = layout, descriptor_of(type(owner), name), met
        return layout

    def _peek(self, owner: Any, name: str) -> object:
        if self.is_variable and type(owner) is not ModuleType:
            return _variable_in(owner, name)
        layout = self._layout_of(owner, name)
        if layout is _PER_THREAD and self.roster.running().is_worker:
            return NOWHERE  # it has no rival there, and its value must not pass for that of the tasks
        value = peek_attribute(owner, name, layout)
        if value is ABSENT and not self.is_variable and is_covered(layout, type(owner), name):
            self.met = None
            return peek_attribute(owner, name, self._layout_of(owner, name))
        return value

    def _visible(self, owner: object, name: str) -> object:
        value = self._peek(owner, name)
        return inherited(owner, name) if value is ABSENT and not self.is_variable else value

    def _location(self, owner: object, name: str) -> Location:
        location: Location | None = self.locations.find(owner, name)
        return self._new_location(owner, name) if location is None else location

    def _new_location(self, owner: object, name: str) -> Location:
        location = self.locations.add_attribute(owner, name)
        layout = self._layout_of(owner, name)
        location.is_per_thread, location.is_mapped = layout is _PER_THREAD, _is_mapped(layout)
        return location

    def _read(self, owner: object, name: str) -> None:
        watch, actor = self.watch, self.roster.running()
        if actor.columns is not None:
            self._consult(owner, name, actor)
        location: Location | None = self.locations.find(owner, name)
        if location is None and (self.opens or self.may_precede_store or actor.opaque_items or watch.is_traced(self)):
            layout = self._layout_of(owner, name)
            if not is_kept(layout):
                if actor.opaque_items:
                    self._read_through(owner, name)
                return
            if (self.may_precede_store or watch.is_traced(self)) and has_place(owner, name, layout):
                self.locations.tidy()
                location = self._new_location(owner, name)
        if location is not None and watch.glance(self, actor, location):
            self._look(owner, name, actor, location)
        if self.locations.is_on_a_class(name) and not self.is_variable:
            self._read_on_classes(owner, name, actor)
        if self.opens:
            stamp = watch.holders.begin(self, actor)
            if stamp is not None:
                self._open(owner, name, stamp)

    def _consult(self, owner: object, name: str, actor: Actor) -> None:
        """The owner may stand for a row that the task has read, by whatever way it came here."""
        looks = None if actor.columns is None or self.is_variable else actor.columns.consulted.get(name)
        if looks is not None:
            value, layout = self._peek(owner, name), self._layout_of(owner, name)
            if layout is _BEHIND_DESCRIPTOR:  # an ORM's keeps it there
                value = dict.get(namespace_of(owner) or {}, name, UNKNOWN)
            look: Access = self.watch.access(self, actor, _READ, token_of(value), UNKNOWN)
            look.address = address_of(owner)
            if self.may_precede_store:
                self.watch.calls.note_stack(look)
            looks[self] = look, _is_mapped(layout), base_of(value) is not None

    def _read_on_classes(self, owner: object, name: str, actor: Actor) -> None:
        if self._peek(owner, name) is ABSENT:
            for kind in classes_of(owner):
                location: Location | None = self.locations.find(kind, name)
                if location is not None and kind is not owner and self.watch.glance(self, actor, location):
                    self._look(owner, name, actor, location)

    def _look(self, owner: object, name: str, actor: Actor, location: Location) -> None:
        value = self._visible(owner, name)
        if value is NOWHERE:
            return
        op = _USE if self.is_dereferenced or value is ABSENT else _READ
        access = self.watch.access(self, actor, op, token_again(value, location.token), UNKNOWN)
        access.owner, access.is_tolerant = location.owner, self.is_membership_test
        self.watch.read(access, location, self.watch.revisits(actor, location, None))

    def _open(self, owner: object, name: str, stamp: Stamp) -> None:
        value, holders = self._peek(owner, name), self.watch.holders
        if value is NOWHERE:
            return
        holder = None
        if value is ABSENT and not self.is_variable:
            value = inherited(owner, name)
            if value is not ABSENT and value is not UNKNOWN:
                holder = class_with(classes_of(owner)[0], name)
        location = self._location(owner, name)
        token = token_again(value, location.token)
        holders.open(stamp, location, token)
        if holder is not None:
            kind = classes_of(owner)[0]
            if kind is not owner:
                holders.open(stamp.twin(), self.locations.attribute(kind, name), token)
            if holder is not kind:
                holders.open(stamp.twin(), self.locations.attribute(holder, name), token)

    def _read_through(self, owner: object, method: str) -> None:
        """An unwatched method may read any mapping that its object has."""
        location: Location
        if is_immutable(owner) or type(owner) is base_of(owner) or type(owner) is ModuleType:
            return
        if is_watched(class_value(type(owner), method, ABSENT)):
            return
        actor, mappings = self.roster.running(), []
        for part in parts_of(owner):
            if actor.has_items_in(address_of(part)) and address_of(part) not in mappings:
                mappings.append(address_of(part))
        for address in mappings:
            for location in actor.items_revisited_in(address):
                if location.is_opaque and location.last is not None:
                    access: Access = self.watch.access(self, actor, _READ, UNKNOWN, UNKNOWN)
                    access.key = location.key
                    self.watch.read(access, location, self.watch.revisits(actor, location, None))

    def _update(self, owner: object, merged: object) -> None:
        holder = _holder_of(owner) if self.is_variable else owner
        value, actor = self._visible(holder, self.name), self.roster.running()
        if actor.columns is not None:
            self._consult(holder, self.name, actor)
        base = base_of(value)
        if base is not None:
            self.extend_in_place(value, base, merged)  # the attribute keeps the same object
        elif self.constructs:
            self._construct(holder, self.name, _UPDATE, UNKNOWN)
        else:
            self._replace(holder, self.name, _UPDATE, value, UNKNOWN, False)

    def _write(self, owner: object, name: str, op: Op, token: Token) -> None:
        holder = _holder_of(owner) if self.is_variable else owner
        if self.constructs:
            self._construct(holder, name, op, token)
        else:
            old = self._visible(holder, name)
            frees_old: bool = has_one_holder(old)  # before it is an argument, which is one more
            self._replace(holder, name, op, old, token, frees_old)

    def _construct(self, owner: object, name: str, op: Op, token: Token) -> None:
        watch, actor = self.watch, self.roster.running()
        location: Location | None = self.locations.find(owner, name)
        if location is not None and location.ref is not None and _is_read_by_another(location, actor):
            old = self._visible(owner, name)  # the constructor runs again, as a singleton's does
            if not agree(token_of(old), token):
                self._replace(owner, name, op, old, token, False)
            return
        if location is not None:
            location.forget()
        if self.carries and actor.loose and has_place(owner, name, self._layout_of(owner, name)):
            location = self._new_location(owner, name) if location is None else location
            location.token = token
            load(watch.calls, watch.access(self, actor, op, ABSENT, token), location)

    def _replace(self, owner: object, name: str, op: Op, old: object, token: Token, frees_old: bool) -> None:
        watch, actor = self.watch, self.roster.running()
        if old is NOWHERE:
            if op is _SET and self._layout_of(owner, name) is _BEHIND_HOOKS:
                note_doubtful(watch, watch.access(self, actor, op, ABSENT, token), self._location(owner, name))
            return
        location = self._location(owner, name)
        if op is not _SET and (old is ABSENT or (old is None and op is _UPDATE)):
            self.hear_who_emptied(location, location.last, old)
        before = token_again(old, location.token)
        if not actor.revisits and overwrite(watch, self, actor, location, op, before, token):
            return
        if location.pending is not None and old is not ABSENT and differ(location.token, before):
            if self._peek(owner, name) is ABSENT:  # the value is a class's, and no write was missed here
                location.token = before
        if frees_old:
            note_freed(actor, location)
        access = watch.access(self, actor, op, before, token)
        note_replaced(access, location, old)
        note_write(watch, access, location, None, self.displaced(access, old))


def _is_mapped(layout: Layout) -> bool:
    return layout is _BEHIND_DESCRIPTOR or layout is _CACHED


def _is_read_by_another(location: Location, actor: Actor) -> bool:
    stamp: Stamp | None = location.pending
    while stamp is not None and stamp.actor is actor:
        stamp = stamp.next
    return stamp is not None or location.stale is not None


def _holder_of(variable: Any) -> object:
    """A global and the module's attribute of that name are one location."""
    if type(variable) is dict:
        module = sys.modules.get(variable.get("__name__", ""))
        if type(module) is ModuleType and module.__dict__ is variable:
            return module
    return variable


def _variable_in(holder: Any, name: str) -> object:
    if type(holder) is not CellType:
        return dict.get(holder, name, ABSENT)
    try:
        return holder.cell_contents
    except ValueError:
        return ABSENT
