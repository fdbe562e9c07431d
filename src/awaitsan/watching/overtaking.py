"""A write has fallen into another actor's window. Notes what only shows now, for the judge."""

from itertools import islice
from typing import Final

from awaitsan.backends import joins, tasks
from awaitsan.plan import IN_FINALLY
from awaitsan.rules.case import Extent
from awaitsan.watching.locations import SETTLED
from awaitsan.watching.native import handled_error
from awaitsan.watching.records import Access, Actor, Call, Link, Location, Pause, Stamp
from awaitsan.watching.stamps import Watch

_ITEM = Extent.ITEM
_MOST_WAITERS: Final = 16  # for one task, directly or not
_ACTORS_LOGGED: Final = 2  # for each sort of write. One of the two is another than the task that is judged


def overtake(watch: Watch, writer: Actor, stamp: Stamp) -> None:
    if stamp.actor is not watch.roster.running():
        stamp.pause = _pause_of(watch, writer, stamp)
    stamp.go_stale()
    if stamp.actor is writer.parent and watch.family.is_own_work(writer):
        stamp.is_claimed = True  # the task's own work settles its check, though it can lose an update


def _pause_of(watch: Watch, writer: Actor, stamp: Stamp) -> Pause:
    call: Call | None = stamp.actor.innermost_call()
    innermost: Link | None = watch.calls.position_of(call)
    # A generator that has yielded, as a context manager's has, is not where its task waits.
    is_innermost = stamp.call is None or stamp.call is call or stamp.call.has_yielded()
    where: Link | None = innermost if is_innermost else watch.calls.position_of(stamp.call)
    is_joining = innermost is not None and innermost.source is not None and innermost.source.is_joined
    awaits_the_writer = writer.is_task and tasks.future_awaited_by(stamp.actor.real_task()) is writer.real_task()
    awaited: int = writer.number if awaits_the_writer else 0
    return Pause(where, is_joining, _is_at_a_lock(innermost) or _is_at_a_lock(where), awaited)


def _is_at_a_lock(call: Link | None) -> bool:
    return call is not None and call.source is not None and call.source.is_an_acquire


def _tidies_up(write: Access) -> bool:
    """It is made by a loop callback, under a `finally`, or while a cancellation is being handled."""
    if not write.actor.is_task:
        return not write.actor.is_worker
    link: Link | None = write.callers
    while link is not None and (link.source is None or not link.source.is_in_finally):
        link = link.outer
    if link is not None or write.site.plan.flags & IN_FINALLY:
        return True
    error = handled_error()
    return error is not None and not issubclass(type(error), Exception)


def _expecting_the_end_of(watch: Watch, writer: Actor) -> set[int]:
    """Those that wait for its task, whoever has started that, and the one that has cancelled it.

    A callback writes for the task that it was added to, which has let go of its waiters by then.
    """
    found = set(map(id, islice(joins.waiters_for(writer.real_task()), _MOST_WAITERS))) if writer.is_task else set()
    added: Access | None = None if writer.is_task else watch.roster.registration.get()
    outcome: Location | None = watch.locations.at(writer.task_address if added is None else added.address, SETTLED)
    if outcome is not None and outcome.last is not None and outcome.last.actor.is_task:
        found.add(outcome.last.actor.task_address)
    return found


def log_write(watch: Watch, access: Access, location: Location) -> None:
    watch.describe(access)
    if location.extent is _ITEM and not access.is_cumulative and _tidies_up(access):
        access.expected_by = _expecting_the_end_of(watch, access.actor)
    log = location.writes  # once, since another thread may close the last stale stamp
    if log is None:
        log = location.writes = {}
    sort = access.site, access.op, access.key is None
    earlier = log.get(sort, [])
    by_others = [write for write in earlier if write.actor is not access.actor]
    for write in earlier:
        if write.actor is access.actor and (write.size != access.size or write.stands_for_a_change):
            access.stands_for_a_change = True
    for write in earlier if access.start else ():  # it stands for those too
        access.start = min(access.start, write.start)
    # It cannot stand for an earlier one towards a task that expects only this one.
    unexpected = [write for write in by_others[: 1 - _ACTORS_LOGGED] if not access.is_no_more_expected_than(write)]
    log[sort] = [*unexpected[:1], *by_others[1 - _ACTORS_LOGGED :], access]
