"""Applies each access to the windows on its location, and asks the rules about those that have gone stale."""

from collections.abc import Callable, Sequence
from types import FrameType

from awaitsan.analysis import flags
from awaitsan.backends.actors import Actor
from awaitsan.backends.stacks import Stack, capture, suspended_frames, task_frames
from awaitsan.detect import calls
from awaitsan.detect.events import OVERWRITES, Event, Op, Race, Relation, relate
from awaitsan.detect.live import live
from awaitsan.detect.patience import note_act, note_harmless, note_race, note_sharing
from awaitsan.detect.rules import RULES
from awaitsan.detect.rules.clobbered_write import can_clobber
from awaitsan.detect.sites import Site, function_of
from awaitsan.detect.table import ITERATION, READ, SHAPE, STORE, WHOLE, Box, Cell, Window
from awaitsan.detect.values import ABSENT, UNKNOWN, Token, differ, is_scalar

_MOST_REREADS = 12
_DEEPEST_INFLUENCE = 64


def stale_windows(actor: Actor, cells: Sequence[Cell]) -> list[Window]:
    return [window for window in list(actor.stale or ()) if window.cell in cells]


def write(event: Event, frame: FrameType, cells: Sequence[Cell], displaced: Box | None = None) -> bool:
    """Apply a write to the cells that it touches. Returns whether the writer had read one of them."""
    actor = event.actor
    had_read = False
    if actor.stale or (actor.parent is not None and actor.parent.stale):
        had_read = _judge_write(event, frame, cells, displaced)
    for cell in cells:
        is_seen_by_others = bool(cell.stale)
        for window in list(cell.pending):
            owner = window.actor
            if owner is actor or (actor.parent is owner and actor.is_awaited_by(owner)):
                had_read |= window.role == READ
                _write_own(window, event)
            elif not event.is_per_thread or owner.thread == actor.thread:
                is_seen_by_others |= _write_foreign(window, event)
        if is_seen_by_others:
            event.record(frame)
            cell.log(event)
    return had_read


def check_continuity(cell: Cell, event: Event, frame: FrameType) -> None:
    """The location should hold what was last seen in it. If not, unwatched code wrote it, or the address is reused."""
    if differ(cell.token, event.before):
        for window in cell.windows():
            is_untouched = not window.is_stale or not cell.writes
            if window.actor is event.actor and is_untouched and _lost_to_unseen_writer(window, event, frame):
                return
            if window.role == STORE or (cell.ref is None and event.before is ABSENT):
                window.close()
    cell.token = event.token


def _lost_to_unseen_writer(window: Window, then: Event, frame: FrameType) -> bool:
    if window.role != READ or then.op is not Op.SET or then.site.flags & flags.FRESH or window.era == then.actor.era:
        return False
    if not (is_scalar(window.token) and is_scalar(then.before) and differ(window.token, then.before)):
        return False
    if window.cell.ref is None and window.site.text != then.site.text:
        return False  # nothing shows that this is the object that was read
    frames = task_frames(frame, _DEEPEST_INFLUENCE)
    influences = calls.influences(then.site, frames)
    rivals = [item for item in window.cell.pending if item.actor is then.actor and not differ(item.token, then.before)]
    if not relate(window, then, influences).derived or rivals:
        return False
    _note_suspension(window)
    _report("lost-update", window, None, then, frame, frames)
    return True


def _note(window: Window, evidence: Callable[[Site], None]) -> None:
    for site in window.interests():
        if not site.is_pinned:
            evidence(site)


def _write_own(window: Window, event: Event) -> None:
    if window.role == STORE and event.op is not Op.UPDATE:
        if window.era == window.actor.era:
            note_harmless(window.site)  # overwritten before any await
        else:
            window.site.harmless = 0
        window.close()
    else:
        is_known = window.site.is_pinned and not window.trail
        if not is_known and window.role == READ and not window.claimed and window.era != window.actor.era:
            _note(window, note_act)
        window.site.acts += not window.claimed
        window.reserved |= event.is_cumulative and window.era == window.actor.era
        window.claimed = True
        window.token = event.token


def _write_foreign(window: Window, event: Event) -> bool:
    if window.role == STORE:
        if not can_clobber(window, event) or window.actor.has_finished():
            window.close()
            return False
        if window.token is UNKNOWN:
            window.token = event.before
    _note(window, note_sharing)
    window.was_entered = True
    _note_suspension(window)
    window.go_stale()
    return True


def _note_suspension(window: Window) -> None:
    """Prefer the await in the call that holds the window: that is the one its author has to look at."""
    for frame in suspended_frames(window.actor.coroutine()):
        if _holds(frame, window) and function_of(frame):
            window.suspended = function_of(frame) or window.function, frame.f_lineno
            return
    if (site := window.actor.paused_at) is not None:
        window.suspended = site.function, site.line


def _holds(frame: FrameType, window: Window) -> bool:
    if window.anchor:
        return id(frame) == window.anchor and frame.f_code is window.trail[-1][0]
    return id(frame) == window.frame and function_of(frame) is window.function


def expose(window: Window) -> None:
    """The task really was suspended in this window, so prediction treats it as if someone had written."""
    _note_suspension(window)
    window.go_stale()


def _judge_write(event: Event, frame: FrameType, cells: Sequence[Cell], displaced: Box | None) -> bool:
    actor, parent = event.actor, event.actor.parent
    windows = stale_windows(actor, cells)
    frames = task_frames(frame, _DEEPEST_INFLUENCE) if windows or displaced else []
    if parent is not None and (inherited := stale_windows(parent, cells)) and actor.is_awaited_by(parent):
        windows += inherited
        frames = [*task_frames(frame, _DEEPEST_INFLUENCE), *reversed(list(suspended_frames(parent.coroutine())))]
    cases = [(window, event) for window in windows]
    if displaced is not None:
        replacement = Event(event.site, actor, Op.REPLACE, UNKNOWN)
        replacement.owner = event.owner
        cases += [(window, replacement) for window in stale_windows(actor, list(displaced.cells.values()))]
    if cases:
        _judge(cases, frame, frames)
    for window in windows:
        if not window.claimed:
            _note(window, note_act)
        if event.op in OVERWRITES or event.is_tolerant or window.role == STORE:
            window.refresh(event.token)  # the other write is gone now, or was allowed for
        window.claimed = True
    return any(window.role == READ for window in windows)


def read(event: Event, frame: FrameType, windows: list[Window], rechecked: list[Window]) -> None:
    """Apply a read to the reader's own stale windows. It can recheck only those in `rechecked`."""
    marks = calls.marks_of(event.site, frame)
    is_branched = any(bit & function.branched for _, function, bit in marks)
    event.is_tested = is_branched and not any(bit & function.used for _, function, bit in marks)
    event.is_polled = any(bit & function.polled for _, function, bit in marks)
    event.is_same_call = any(w.frame == id(frame) and w.site.function is event.site.function for w in windows)
    suspects = [window for window in windows if window.role == STORE or event.op is Op.USE]
    if suspects:
        _judge([(window, event) for window in suspects], frame, task_frames(frame, _DEEPEST_INFLUENCE))
    if is_branched and event.key is not SHAPE:  # it has looked at what is there now, and not only at how much
        rechecked = [*rechecked, *(w for w in windows if w.bit & w.function.measured and w not in rechecked)]
    for window in rechecked:
        if window.role == STORE:
            if is_branched or event.is_tolerant:
                window.close()
        elif window.role == READ:
            # One item says nothing about the rest of a container that was read whole.
            is_partial = window.cell.key is WHOLE and event.key is not WHOLE and event.key is not SHAPE
            if window.bit & window.function.measured and window.frame == id(frame):
                if is_branched and event.key is not SHAPE:
                    window.refresh()
            elif (is_branched and not is_partial) or window.site.flags & flags.PASSED:
                window.was_rechecked = True
                window.refresh(event.before)
            else:
                window.rereads = (*window.rereads, *((event.tick, mark) for mark in marks))[-_MOST_REREADS:]


def read_whole(event: Event, frame: FrameType, windows: list[Window]) -> None:
    """Using a container whole reads each of its items, and so the ones that the task stored."""
    if not event.site.flags & (flags.SHAPE | flags.KEYS):
        for window in windows:
            if window.role == STORE and window.cell.writes and window.cell.writes[-1].op is Op.SET:
                item = Event(event.site, event.actor, Op.READ, window.cell.token)
                item.key = window.cell.key
                read(item, frame, [window], [window])
    reads = [window for window in windows if window.role == READ]
    read(event, frame, reads, reads)
    for window in reads:
        if window.cell.key is not event.key:
            window.token = UNKNOWN  # the event holds the container's size, not this item


def settle(event: Event, frame: FrameType, windows: list[Window]) -> None:
    """Apply a write that will change nothing, because the key is already there or already gone."""
    if windows and not event.is_tolerant:
        _judge([(window, event) for window in windows], frame, task_frames(frame, _DEEPEST_INFLUENCE))
    for window in windows:
        if window.role == STORE:
            window.close()
        elif window.role == READ and window.cell.key == event.key:
            window.refresh(event.before)


def advance(event: Event, frame: FrameType, window: Window) -> None:
    assert window.role == ITERATION
    _judge([(window, event)], frame, task_frames(frame, _DEEPEST_INFLUENCE))
    window.refresh()


def _judge(cases: list[tuple[Window, Event]], frame: FrameType, frames: list[FrameType]) -> None:
    """One access gives one finding: the earliest kind, with the latest first access that qualifies."""
    if not live.on:
        return
    influences = calls.influences(cases[0][1].site, frames)
    cases.sort(key=lambda case: (-case[0].era, -case[0].tick))
    related = [(w, relate(w, then, influences), then) for w, then in cases if w.tick > live.since and w.is_open]
    for kind, applies in RULES.items():
        for window, relation, then in related:
            for other in reversed(list(window.cell.writes or ())):
                if other.tick < window.tick:
                    break
                if other.actor is window.actor or other.actor is then.actor:
                    continue
                if applies(window, relation, then, other, _now(window, then, other)):
                    _report(kind, window, other, then, frame, frames)
                    for sibling, _, _ in related:
                        if sibling.role != ITERATION:
                            sibling.close()
                    return
    if live.history is not None:
        _offer_to_prediction(related, frame, frames)


def _now(window: Window, then: Event, other: Event) -> Token:
    return then.before if then.op is not Op.REPLACE else other.token


def _offer_to_prediction(
    related: list[tuple[Window, Relation, Event]], frame: FrameType, frames: list[FrameType]
) -> None:
    races = []
    for window, relation, then in related:
        then.record(frame)
        races.append((Race("", window, None, then, *_stack_of_first(window, frames)), relation))
    live.history.consider(races)


def _report(
    kind: str, window: Window, other: Event | None, then: Event, frame: FrameType, frames: list[FrameType]
) -> None:
    then.record(frame)
    for site in window.interests():
        note_race(site)
    live.report(Race(kind, window, other, then, *_stack_of_first(window, frames)))
    window.close()


def _stack_of_first(window: Window, frames: list[FrameType]) -> tuple[Stack, int]:
    """The callers of a call that is still running have not moved, so they need not be noted when a window opens."""
    for depth, frame in enumerate(frames):
        if _holds(frame, window):
            is_whole = window.trail_is_whole
            return window.trail if is_whole else window.trail + capture(frame)[1:], depth
    return window.trail, 0
