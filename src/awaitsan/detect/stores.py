"""Remembers what a task stored, so that a later read can tell whether it was clobbered."""

from types import FrameType

from awaitsan.backends.actors import Actor, current
from awaitsan.backends.stacks import ASYNC, DEEPEST, capture
from awaitsan.detect.gates import note_owner, patience
from awaitsan.detect.live import live
from awaitsan.detect.sites import Site, function_of
from awaitsan.detect.table import MOST_KEPT, STORE, Cell, Window
from awaitsan.detect.values import Token


def storing_actor() -> Actor | None:
    """The running task, unless it has stored so much since its last await that it must be computing."""
    actor = current()
    if actor.task is None:
        return None
    actor.stores += 1
    if actor.stores > MOST_KEPT:
        live.storing = False  # until the next await
        return None
    return actor


def remember(site: Site, actor: Actor, cell: Cell, token: Token, frame: FrameType) -> None:
    window = Window(site, actor, cell, token, id(frame), site.function, 0)
    window.role = STORE
    if site.deep_stacks:
        site.deep_stacks -= 1
        window.trail, window.trail_is_whole = capture(frame)[1:], True
    elif not frame.f_code.co_flags & ASYNC:
        # Plain helpers will have returned by the time of a finding. The coroutine above them is likely to remain.
        trail = []
        caller = frame.f_back
        while caller is not None and len(trail) < DEEPEST:
            trail.append((caller.f_code, caller.f_lasti))
            if caller.f_code.co_flags & ASYNC:
                window.frame, window.function = id(caller), function_of(caller) or site.function
                break
            caller = caller.f_back
        window.trail = tuple(trail)
    window.keep()
    if not site.is_pinned:
        note_owner(site, cell.address, cell.ref, actor.number)
        patience.ran(site)
