"""A task stored a future or an event, and another replaced it. Tells whether the task has waited for it in vain."""

import asyncio
import gc
from collections.abc import Iterator
from types import CellType, FrameType

from awaitsan.rules.case import UNKNOWN, Marker, Op, Role, Token
from awaitsan.watching.records import Access, Actor, Stamp
from awaitsan.watching.tracebacks import context_of, entries_of, place_of, site_at, traceback_of
from awaitsan.watching.values import owner_label, token_of

_INTERRUPTIONS = frozenset({"CancelledError", "TimeoutError", "Cancelled"})
_LONGEST_CHAIN = 8
_ANOTHER = Marker("another object")


def vain_wait(actor: Actor, frame: FrameType, error: BaseException) -> tuple[Stamp, Access] | None:
    """The store, and the wait that a timeout or a cancellation has now ended in this frame."""
    if actor.replaced is None:
        return None
    location, future = actor.replaced
    stores = [stamp for stamp in (actor.revisits or {}).get(location, ()) if stamp.role is Role.STORE]
    interruptions = list(_interruptions_behind(error))
    here = [entry for entry in map(traceback_of, interruptions) if entry is not None and entry.tb_frame is frame]
    if not stores or not here or (place := place_of(here[-1])) is None:
        return None
    if future is None:
        is_vain = any(_waited_in(stores[-1].seen, interruption) for interruption in interruptions)
    else:  # to cancel a task cancels what it awaits
        is_vain = isinstance(awaited := future(), asyncio.Future) and awaited.cancelled()
    if not is_vain:
        return None
    return stores[-1], Access(site_at(place, stores[-1].site.plan.text), actor, Op.USE, _ANOTHER, UNKNOWN, 0)


def _interruptions_behind(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            return
        if owner_label(error) in _INTERRUPTIONS:
            yield error
        error = context_of(error)


def _waited_in(event: Token, interruption: BaseException) -> bool:
    """In its own `wait`. Another function of that name may only hold it."""
    for entry in entries_of(traceback_of(interruption)):
        held = gc.get_referents(entry.tb_frame) if entry.tb_frame.f_code.co_name == "wait" else []
        held += gc.get_referents(*[value for value in held if type(value) is CellType])
        for kind in (kind for value in held if token_of(value) == event for kind in type(value).__mro__):
            if entry.tb_frame.f_code.co_qualname.endswith(f"{owner_label(kind)}.wait"):
                return True
    return False
