"""Notices the work of a container's own method that runs as a callback, as in `add_done_callback(tasks.discard)`.

No watched code runs then, and a wrapper would show in `remove_done_callback` and in the loop's messages. So the write
is told from the container's size, by whoever comes to the container next.
"""

from typing import Final

from awaitsan.rules.case import ABSENT, UNKNOWN, Op
from awaitsan.watching.records import Access, Box, Deferred
from awaitsan.watching.stamps import Watch
from awaitsan.watching.values import size_of
from awaitsan.watching.writes import note_unseen

_SET, _UPDATE, _INSERT, _APPEND, _REMOVE = Op.SET, Op.UPDATE, Op.INSERT, Op.APPEND, Op.REMOVE
_SIZE_UNKNOWN: Final = -1


def note_registration(watch: Watch, registration: Access, box: Box, container: object, base: object) -> None:
    """It stands for the write in a report, since the callback has no frame."""
    deferred: Deferred | None = box.deferred
    if deferred is None:
        deferred = box.deferred = Deferred(size_of(container, base), registration.step)
    watch.describe(registration)
    if registration.op is _REMOVE:
        deferred.removes = registration
    else:
        deferred.adds = registration


def catch_up(watch: Watch, box: Box, container: object, base: object) -> None:
    """Comes before each access, so every stamp that is there now was there before the callback ran."""
    deferred: Deferred | None = box.deferred
    if deferred is None:
        return
    size: int = size_of(container, base)
    step: int = watch.roster.running().step
    registration: Access | None = deferred.removes if size < deferred.size else deferred.adds
    # No callback runs in the middle of a step.
    if registration is not None and step != deferred.step and deferred.size not in (size, _SIZE_UNKNOWN):
        access = watch.access(registration.site, watch.roster.lane().callbacks, registration.op, UNKNOWN, UNKNOWN)
        access.callers, access.has_stack = registration.callers, True
        access.request, access.context = registration.request, registration.context
        access.size, access.is_cumulative = deferred.size, registration.op is _APPEND
        access.is_unnamed = base is dict or base is set
        note_unseen(watch, access, box, container)
    deferred.size, deferred.step = size, step


def allow_for(deferred: Deferred, write: Access, kind: type) -> None:
    """A watched write is about to change the size, and is not to be taken for the callback's."""
    is_keyed = write.key is not None and (
        kind is list or (write.before is not UNKNOWN and (kind is dict or kind is set))
    )
    if is_keyed and (write.op is _INSERT or (write.op is _APPEND and kind is not dict)):
        deferred.size += 1
    elif is_keyed and write.op is _REMOVE and write.before is not UNKNOWN and write.before is not ABSENT:
        deferred.size -= 1
    elif not is_keyed or (write.op is not _SET and write.op is not _UPDATE):
        deferred.size = _SIZE_UNKNOWN
