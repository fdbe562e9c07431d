"""Switches the ordering modes on and off."""

from collections.abc import Callable

from awaitsan.backends import actors, scheduling
from awaitsan.backends.spawns import spawns
from awaitsan.detect.events import Race
from awaitsan.detect.live import live
from awaitsan.detect.ordering.history import History
from awaitsan.detect.ordering.provoke import Provoker
from awaitsan.detect.ordering.tracker import tracker


def set_modes(predict: bool, strict: bool, seed: int | None, on_lead: Callable[[Race], None]) -> None:
    """A seed turns provoking on."""
    live.history = History(predict, strict, on_lead) if predict or strict else None
    live.provoker = Provoker(seed) if seed is not None else None
    is_tracking = predict or strict or seed is not None
    live.tracker = tracker if is_tracking else None
    actors.finders.outsider = tracker.outsider if is_tracking else actors.thread_actor
    actors.finders.on_new_task = tracker.new_task if is_tracking else None
    spawns.on_spawn = tracker.publish if is_tracking else None
    scheduling.listen(tracker if is_tracking else None)
