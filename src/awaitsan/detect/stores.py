"""Remembers what a task stored, so that a later read can tell whether it was clobbered."""

from types import CodeType, FrameType

from awaitsan.backends.actors import Actor, current
from awaitsan.backends.stacks import ASYNC, DEEPEST, capture
from awaitsan.detect.patience import LONG_PATIENCE, WARM_UP, note_owner, patience
from awaitsan.detect.sites import Site
from awaitsan.detect.table import STORE, Cell, Window
from awaitsan.detect.values import Token


def storing_actor(site: Site) -> Actor | None:
    actor = current()
    if actor.task is not None:
        return actor
    site.harmless += 1
    if site.harmless > (WARM_UP if patience.warming_up else LONG_PATIENCE) and not site.is_pinned:
        patience.put_to_sleep(site)  # it runs in callbacks or in plain code, where nothing awaits
    return None


def _parameters_of(site: Site) -> int:
    return (1 << 2 * len(site.function.points.parameters)) - 1


def remember(site: Site, actor: Actor, cell: Cell, token: Token, frame: FrameType) -> None:
    window = Window(site, actor, cell, token, id(frame), site.function, 0)
    window.role = STORE
    if site.deep_stacks:
        site.deep_stacks -= 1
        window.trail, window.trail_is_whole = capture(frame)[1:], True
    elif not frame.f_code.co_flags & ASYNC or site.data & _parameters_of(site):
        # Helpers will have returned by the time of a finding. The coroutine above them is likely to remain.
        trail: list[tuple[CodeType, int]] = []
        caller = frame.f_back
        while caller is not None and len(trail) < DEEPEST:
            trail.append((caller.f_code, caller.f_lasti))
            if caller.f_code.co_flags & ASYNC:
                window.anchor = id(caller)
                break
            caller = caller.f_back
        window.trail = tuple(trail)
    window.keep()
    if not site.is_pinned:
        note_owner(site, cell.address, cell.ref, actor.number)
        patience.ran(site)
