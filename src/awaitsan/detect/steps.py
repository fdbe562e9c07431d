"""Probes on the course of a call: awaits, repeated statements, new objects and the way out."""

from sys import _getframe
from types import CoroutineType
from typing import Any

from awaitsan.backends import spawns
from awaitsan.backends.actors import current, tally
from awaitsan.detect import calls, mutations
from awaitsan.detect.live import live
from awaitsan.detect.sites import Function, Row, Site, function_in
from awaitsan.detect.table import Window
from awaitsan.faults import fault


class StepSite(Site):
    __slots__ = ("callee",)

    def __init__(self, function: Function, row: Row) -> None:
        super().__init__(function, row)
        self.callee: object = None  # the watched coroutine function that was last awaited here

    def pause(self, awaited: Any = None) -> Any:
        """The task is about to await."""
        try:
            if type(awaited) is CoroutineType:
                # A watched coroutine suspends only at an await of its own, which will get here too.
                if awaited.cr_code is self.callee:
                    return awaited
                if function_in(awaited.cr_code) is not None:
                    self.callee = awaited.cr_code
                    return awaited
            if live.on:
                actor = current()
                actor.era += 1
                actor.paused_at = self
                if actor.fresh:
                    tally.crossed += actor.fresh
                    actor.waiting += actor.fresh
                    actor.fresh = actor.stores = 0
                live.listening = False
                live.storing = True
                if live.history is not None:
                    live.history.awaiting(actor, awaited)
        except Exception as error:
            fault(error)
        return awaited

    def drop(self) -> None:
        """A local was rebound, and no other holds what these sources read."""
        try:
            for bit, windows in self.function.frames.get(id(_getframe(1)), {}).items():
                if bit & self.bit:
                    for window in windows:
                        window.dropped = True
        except Exception as error:
            fault(error)

    def finish(self, value: Any) -> Any:
        """The right side of `x += await f()` is ready, and the store comes next."""
        try:
            frame = _getframe(1)
            for bit, windows in list(self.function.frames.get(id(frame), {}).items()):
                if bit & self.data and windows and windows[0].is_open:
                    mutations.finish_augmented(self, windows[0].cell, frame)
        except Exception as error:
            fault(error)
        return value

    def leave(self) -> None:
        try:
            frame = _getframe(1)
            slots = self.function.frames.pop(id(frame), None)
            if slots is None:
                return
            returned = self.function.returned
            for bit, windows in slots.items():
                holder = self._heir(frame) if bit & returned else None
                for window in windows:
                    if holder is not None and window.is_open and not window.dropped and not window.claimed:
                        _pass_on(window, holder)
                    else:
                        window.release()
        except Exception as error:
            fault(error)

    def _heir(self, frame: Any) -> calls.Holder | None:
        found = calls.caller_of(frame)
        if found is None:
            return None
        caller, function, point = found
        holder = calls.find_holder(caller, function, point.bit)
        return holder and (*holder[:3], ((caller.f_code, caller.f_lasti), *holder[3]))

    def born(self, container: Any) -> Any:
        """Dicts and lists take no weak reference, so a new one is the only sign that an address was freed."""
        try:
            box = live.boxes.get(id(container))
            if box is not None:
                box.close()
        except Exception as error:
            fault(error)
        return container

    def spawning(self, coroutine: Any) -> Any:
        """`Task(coroutine)` goes past the loop's `create_task`."""
        try:
            if live.on:
                spawns.expect(coroutine, _getframe(1))
        except Exception as error:
            fault(error)
        return coroutine


def _pass_on(window: Window, holder: calls.Holder) -> None:
    frame, window.function, window.bit, trail = holder
    window.frame = id(frame)
    window.trail += trail
    calls.hold(window)
