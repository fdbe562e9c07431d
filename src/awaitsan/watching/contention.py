"""Notes which windows in the source have met a rival, for the figures of coverage."""

from typing import Final

from awaitsan.plan import Sources, WindowPlan
from awaitsan.watching.records import Access, Actor, Location, Stamp, Turn
from awaitsan.watching.sites import CONTENDED, Function, Window

_NONE_LEFT: Final = -1  # of a location's untried stamps
_MOST_LOCKS_HELD: Final = 8  # a task need not be the one that releases them
_MOST_HOLDERS: Final = 4  # a task, its parent, and so on


def contend(actor: Actor, location: Location) -> None:
    if not actor.is_task:
        return
    # Not each time, or each access by a parent would visit the stamps of all its children.
    if location.tried_by != actor.number and location.tried_by != _NONE_LEFT:
        location.tried_by = _NONE_LEFT
        stamp: Stamp | None = location.pending
        while stamp is not None:
            if _stays_untried(stamp.window, stamp.actor, actor):
                location.tried_by = actor.number
            stamp = stamp.next
    last = location.last
    is_last_untried = last is not None and last.is_under_way() and _stays_untried(last.site.window, last.actor, actor)
    location.has_untried = is_last_untried or location.tried_by != _NONE_LEFT


def _stays_untried(window: Window | None, holder: Actor, comer: Actor) -> bool:
    if window is None or window.reached >= CONTENDED:
        return False
    if comer.is_kin_of(holder):
        return True
    window.reach(CONTENDED)
    return False


def note_asked(lock: Location, asked: Access) -> None:
    actor: Actor = asked.actor
    outer: Turn | None = actor.turn
    # In the next round of a loop, the call is in the same block again.
    while outer is not None and (outer.lock is lock or outer.asked.site is asked.site or not outer.is_in_force()):
        outer = outer.outer
    actor.turn = Turn(lock, asked, outer if outer is not None and outer.depth < _MOST_LOCKS_HELD else None)


def note_released(actor: Actor, lock: Location | None) -> None:
    turn: Turn | None = actor.turn
    while turn is not None:
        turn.is_released = turn.is_released or turn.lock is lock
        turn = turn.outer


def was_waited_for(actor: Actor, since: int) -> bool:
    """Whether a rival has asked for a lock that the task has held since then, or was started under."""
    holder: Actor | None = actor
    turn: Turn | None
    latest: Access | None
    for _ in range(_MOST_HOLDERS):
        if holder is None:
            break
        turn = holder.turn
        while turn is not None:
            latest = turn.lock.last
            if latest is not None and turn.asked.tick <= since and not latest.actor.is_kin_of(holder):
                if (holder is actor or actor.descends_from(holder, turn.asked.tick)) and turn.is_in_force():
                    return True
            turn = turn.outer
        holder = holder.parent
    return False


def note_act(stamp: Stamp) -> None:
    """The task writes what it read in an earlier step. That is a window, whether or not the source shows one."""
    if stamp.source.window is None and stamp.source.is_wanted and stamp.actor.is_task:
        stamp.window = list_window(stamp, stamp.site.plan.text)


def list_window(stamp: Stamp, text: str) -> Window:
    """A window that the source of no one module shows: it spans several, or is in a store."""
    source = stamp.source
    line = stamp.site.plan.line if source.point is None else source.point.span[0]
    window: Window = window_at(source.function, line, text, stamp.site.state_name, source.bit)
    source.window = window
    return window


def window_at(function: Function, line: int, text: str, name: str, sources: Sources) -> Window:
    for window in function.windows:
        if window.plan.line == line or window.name == name:
            return window
    window = Window(WindowPlan(function.plan.qualname, line, line, text, name or text, sources))
    function.windows += (window,)
    return window
