"""Probes on attributes, module globals and closure cells.

Each probe takes the operands of an access in the order of evaluation, and returns the first. The access itself stays
in the program's frame, so that its errors and warnings are the program's own.
"""

import sys
from sys import _getframe
from types import CellType, FrameType
from typing import Any

from awaitsan.analysis import flags
from awaitsan.analysis.rows import SiteRow
from awaitsan.backends.actors import Actor, current
from awaitsan.detect import calls, carriers, judge, mutations, stores, values
from awaitsan.detect.events import Event, Op
from awaitsan.detect.live import live, name_for
from awaitsan.detect.patience import is_opening, patience
from awaitsan.detect.sites import Function, Site
from awaitsan.detect.table import Cell, Window, find_box, weak_reference
from awaitsan.detect.values import ABSENT, CONTAINERS, NOWHERE, UNKNOWN, Marker, Token, peek_attribute, token_of
from awaitsan.faults import fault

_VARIABLE = flags.GLOBAL | flags.CELL


class AttributeSite(Site):
    __slots__ = ("name", "is_variable", "is_local_window", "is_plain")

    def __init__(self, function: Function, row: SiteRow) -> None:
        super().__init__(function, row)
        self.name = name_for(self.label)
        self.is_variable = bool(self.flags & _VARIABLE)
        self.is_local_window = bool(self.bit & function.wanted) and not self.flags & flags.NESTED
        self.is_plain = not self.flags & (_VARIABLE | flags.CARRIES) and not self.bit & function.carried
        if self.flags & flags.SUSPENDS or (not self.bit and not self.flags & flags.CONSTRUCTS):
            self.name.mutable = True
        if self.flags & flags.DELETES:
            self.name.is_deleted = True

    def read(self, owner: Any) -> Any:
        try:
            name = self.name
            if self.is_pinned and self.is_plain and not name.alerts and self._open_plainly(owner, id(_getframe(1))):
                return owner
            target = _holder_of_variable(owner) if self.is_variable else owner
            if name.alerts and (id(target) in name.alerts or name.on_classes):
                self._revisit(target, _getframe(1))
            if self.opens and name.mutable and live.on and is_opening(self):
                self._open(target, _getframe(1))
            if live.history is not None and name.mutable and self.is_traced:
                self._tell_history(target, Op.READ, UNKNOWN, _getframe(1))
        except Exception as error:
            fault(error)
        return owner

    def begin(self, owner: Any) -> Any:
        """The read of `owner.name += await f()`."""
        try:
            target = _holder_of_variable(owner) if self.is_variable else owner
            # A list is extended in place, so nothing that others did to it is lost.
            if live.on and not issubclass(type(self._visible(target)[0]), CONTAINERS):
                self._open(target, _getframe(1))
        except Exception as error:
            fault(error)
        return owner

    def store(self, value: Any, owner: Any) -> Any:
        """`owner.name = value`."""
        try:
            cell = self.name.cells.get(id(owner))
            if cell is not None:
                if not self._write_plainly(cell, owner, token_of(value), id(_getframe(1))):
                    self._write(owner, Op.SET, token_of(value), _getframe(1))
            elif (
                (self.awake and self.flags & flags.BLIND)
                or (live.history is not None and self.is_traced)
                or (not self.is_plain and (self.is_variable or self._may_carry()))
            ):
                self._write(owner, Op.SET, token_of(value), _getframe(1))
        except Exception as error:
            fault(error)
        if self.keeps:
            live.operands.stack.append(owner)
        return value

    def write(self, owner: Any, value: Any = UNKNOWN) -> Any:
        """A store whose value is not at hand, such as one target of several."""
        try:
            self._write(owner, Op.SET, token_of(value), _getframe(1))
        except Exception as error:
            fault(error)
        return owner

    def update(self, owner: Any) -> Any:
        try:
            if id(owner) in self.name.cells or self.is_variable or (live.history is not None and self.is_traced):
                self._update(owner, _getframe(1))
        except Exception as error:
            fault(error)
        return owner

    def delete(self, owner: Any) -> Any:
        try:
            self._write(owner, Op.REMOVE, ABSENT, _getframe(1))
        except Exception as error:
            fault(error)
        return owner

    # The next two are short cuts for the commonest case by far: a call reads an ordinary attribute, awaits, and
    # writes it, with nobody else in between. They return False for anything else.

    def _open_plainly(self, owner: object, frame: int) -> bool:
        value = peek_attribute(owner, self.label)
        function, cells = self.function, self.name.cells
        if type(value) is Marker or id(owner) in cells or frame in function.frames:
            return False
        if live.history is not None or not live.on or not self.is_local_window or (actor := current()).task is None:
            return False
        token = token_of(value)
        cell = Cell(cells, id(owner), self.name, token)
        cell.ref = weak_reference(owner)
        calls.enter(function, frame, self.bit, Window(self, actor, cell, token, frame, function, self.bit))
        if self.bit & function.repeated and (gate := function.gate_of(self.bit)) is not None:
            gate.frames[frame] = None
        return True

    def _write_plainly(self, cell: Cell, owner: object, token: Token, frame: int) -> bool:
        if cell.stale or len(cell.pending) != 1 or not self.is_plain or live.history is not None:
            return False
        windows = list(cell.pending)  # in one step, because another thread may be changing it
        if not windows:
            return False
        window = windows[0]
        if window.frame != frame or not window.site.is_pinned or window.is_kept or window.trail:
            return False
        if type(cell.token) is tuple or peek_attribute(owner, self.label) is not cell.token:
            return False
        window.claimed = True
        window.token = cell.token = token
        return True

    def _may_carry(self) -> bool:
        gate = self.function.gate_of(self.data)
        return gate is None or bool(gate.awake)

    def _peek(self, owner: object) -> object:
        if type(owner) is CellType:
            try:
                return owner.cell_contents
            except ValueError:
                return ABSENT
        if self.is_variable and type(owner) is dict:
            return owner.get(self.label, ABSENT)
        return peek_attribute(owner, self.label)

    def _cell(self, owner: object, token: Token) -> Cell:
        name = self.name
        cell: Cell | None = name.cells.get(id(owner))
        if cell is not None:
            if cell.ref is None or cell.ref() is owner:
                return cell
            cell.close()  # its owner died, and another has the address
        cell = Cell(name.cells, id(owner), name, token)
        cell.ref = weak_reference(owner)
        return cell

    def _existing_cell(self, owner: object) -> Cell | None:
        cell: Cell | None = self.name.cells.get(id(owner))
        if cell is not None and cell.ref is not None and cell.ref() is not owner:
            cell.close()
            return None
        return cell

    def _event(self, actor: Actor, op: Op, owner: object, before: Token, token: Token = UNKNOWN) -> Event:
        event = Event(self, actor, op, before, token)
        if not self.is_variable:
            event.owner = values.owner_label(owner)
            event.is_per_thread = values.layout_of(type(owner), self.label) == values.PER_THREAD
        return event

    def _open(self, owner: object, frame: FrameType) -> None:
        if self.flags & flags.NESTED:
            frame = calls.own_frame(self, frame)
        holder = calls.find_holder(frame, self.function, self.bit)
        if holder is None:
            return
        value = self._peek(owner) if self.is_variable else peek_attribute(owner, self.label)
        if value is NOWHERE:
            return
        actor = current()
        if actor.task is None:
            return
        token = token_of(value)
        places = [(owner, token)]
        if value is ABSENT and not self.is_variable:
            places = self._inherited(owner)
        for place, token in places:
            window = Window(self, actor, self._cell(place, token), token, 0, self.function, self.bit)
            calls.hand_over(window, holder, place is owner)  # that every object shares its class says nothing

    def _inherited(self, owner: object) -> list[tuple[object, Token]]:
        """The owner, and its classes up to the one that has the attribute."""
        classes = values.classes_of(owner)
        found, holder = values.class_attribute(classes[0], self.label)
        if holder is None:
            return [(owner, ABSENT)]
        if values.class_attribute(type(found), "__get__")[1] is not None:
            return [(owner, UNKNOWN)]  # a method, or something like cached_property
        self.name.on_classes = True
        places = [owner, *(kind for kind in (classes[0], holder) if kind is not owner)]
        return [(place, token_of(found)) for place in places[: 2 if classes[0] is holder else 3]]

    def _visible(self, owner: object) -> tuple[object, list[Cell]]:
        """What a read would get, and the watched locations that it would look at."""
        value = self._peek(owner)
        places = [owner]
        if value is ABSENT and not self.is_variable:
            places += values.classes_of(owner)
            value = values.class_attribute(places[1], self.label)[0]  # type: ignore[arg-type]
        return value, [cell for place in places if (cell := self._existing_cell(place)) is not None]

    def _revisit(self, owner: object, frame: FrameType) -> None:
        actor = current()
        if not actor.stale and not actor.carried:
            return
        if self.flags & flags.NESTED:
            frame = calls.own_frame(self, frame)
        value, cells = self._visible(owner)
        token = token_of(value)
        if actor.carried:
            carriers.unload(self, self.name, actor, owner, token, frame)
        if value is not NOWHERE and (windows := judge.stale_windows(actor, cells)):
            op = Op.USE if self.flags & flags.DEREFERENCED or value is ABSENT else Op.READ
            event = self._event(actor, op, owner, token)
            event.is_tolerant = bool(self.flags & flags.MEMBERSHIP)
            judge.read(event, frame, windows, windows)

    def _update(self, owner: object, frame: FrameType) -> None:
        value = self._peek(_holder_of_variable(owner) if self.is_variable else owner)
        if issubclass(type(value), CONTAINERS):
            mutations.extend_in_place(self, value, frame)  # the attribute keeps the same object
        else:
            self._write(owner, Op.UPDATE, UNKNOWN, frame)

    def _write(self, owner: object, op: Op, token: Token, frame: FrameType) -> None:
        if self.is_variable:
            owner = _holder_of_variable(owner)
        name = self.name
        had_read = False
        if id(owner) in name.cells and (cell := self._existing_cell(owner)) is not None:
            old = self._peek(owner)
            before = token_of(self._visible(owner)[0] if old is ABSENT else old)
            event = self._event(current(), op, owner, before, token)
            displaced = find_box(old) if live.boxes and before != token else None
            judge.check_continuity(cell, event, frame)
            had_read = judge.write(event, frame, (cell,), displaced)
        if self.flags & flags.CARRIES and (actor := current()).kept:
            carriers.load(self, name, actor, owner, token, frame)
        if not live.on:
            return
        if self.flags & flags.CONSTRUCTS:
            if live.history is not None and self.is_traced:
                live.history.touch(owner, current())
                live.history.ran(self, False)
            return
        if self.awake and self.flags & flags.BLIND and not had_read:
            self._remember(owner, token, frame)
        if live.history is not None and self.is_traced:
            self._tell_history(owner, op, token, frame)

    def _remember(self, owner: object, token: Token, frame: FrameType) -> None:
        if self.flags & flags.ALIKE and not self.name.is_deleted:
            patience.put_to_sleep(self)
            return
        actor = stores.storing_actor(self)
        if actor is None:
            return
        if not self.is_variable:
            layout = values.layout_of(type(owner), self.label)
            if layout == values.IN_CLASS:
                self.name.on_classes = True
            elif layout > values.IN_CLASS and ((value := self._peek(owner)) is NOWHERE or value is UNKNOWN):
                return
        stores.remember(self, actor, self._cell(owner, token), token, frame)

    def _tell_history(self, owner: object, op: Op, token: Token, frame: FrameType) -> None:
        if not live.on:
            return
        if op is Op.READ and live.history.passes_over(self, owner):
            return
        value = self._peek(owner)
        if value is NOWHERE:
            live.history.ran(self, False)
            return
        event = self._event(current(), op, owner, token_of(value), token)
        if not event.is_per_thread:
            live.history.attribute(event, owner, frame)
            if op is Op.READ and value is ABSENT and not self.is_variable:
                found, holder = values.class_attribute(values.classes_of(owner)[0], self.label)
                if holder is not None:
                    live.history.attribute(self._event(event.actor, op, owner, token_of(found)), holder, frame)


def _holder_of_variable(owner: Any) -> object:
    """A global and the module's attribute of that name are one location."""
    if type(owner) is dict:
        module = sys.modules.get(owner.get("__name__"))  # type: ignore[arg-type]
        if type(module) is type(sys) and module.__dict__ is owner:
            return module
    return owner
