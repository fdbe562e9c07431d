"""Probes on the course of a call: awaits, repeated statements, new objects and the way out."""

from sys import _getframe
from types import CoroutineType
from typing import Any

from awaitsan.backends import spawns
from awaitsan.backends.actors import current, tally
from awaitsan.detect import mutations
from awaitsan.detect.live import live
from awaitsan.detect.patience import patience
from awaitsan.detect.sites import Function, Site
from awaitsan.faults import fault


class StepSite(Site):
    __slots__ = ()

    def pause(self, awaited: Any = None) -> Any:
        """The task is about to await."""
        try:
            is_ordering = live.tracker is not None
            if is_ordering and type(awaited) is CoroutineType:
                # A watched coroutine's own awaits will come here too. This is `function_in`, less the call.
                constants = awaited.cr_code.co_consts
                is_ordering = not constants or type(constants[-1]) is not Function
            if (is_ordering or live.attentive or patience.warming_up) and live.on:
                actor = current()
                actor.era += 1
                actor.paused_at = self
                if actor.fresh:
                    tally.crossed += actor.fresh
                    actor.waiting += actor.fresh
                    actor.fresh = 0
                    if patience.warming_up and tally.has_rival(actor):
                        tally.count_overlap(actor)
                live.attentive = False
                live.stop_listening()
                if is_ordering and live.history is not None:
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
