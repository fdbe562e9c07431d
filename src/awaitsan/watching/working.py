"""Follows a task's working values: what it stores with no look at the old one, and may read back after an await."""

import weakref
from asyncio import Future
from typing import Any

from awaitsan.backends import tasks
from awaitsan.rules.case import REMOVALS, UNKNOWN, Op, agree
from awaitsan.watching.native import class_value
from awaitsan.watching.records import Access, Actor, Link, Location, Stamp, pause_at
from awaitsan.watching.sites import CONTENDED, RAN
from awaitsan.watching.stamps import Watch

_SET, _UPDATE = Op.SET, Op.UPDATE


def note_blind_store(watch: Watch, access: Access, location: Location) -> None:
    """The location's last write stands for the stamp, until another actor replaces it."""
    access.is_blind, location.last_blind = True, access
    watch.note_suspect(access)
    window = access.site.window
    if window is not None and window.reached < CONTENDED:
        window.reach(RAN)
        location.note_untried()
    if watch.observers:
        watch.holders.announce(watch.holders.stamp_of_store(access, location, access.actor))


def repeats_a_blind_store(watch: Watch, access: Access, location: Location) -> bool:
    """Then a look in this step is from the task's earlier call or round, which needed none before its store."""
    store = location.last_blind
    if store is None or store.site is not access.site or store.actor is not access.actor:
        return False
    if access.site.function.can_suspend:
        return True
    watch.calls.note_stack(access)
    is_same_call = _source_of(store.callers) is _source_of(access.callers)
    if not is_same_call and store.is_given_up:
        location.last_blind = None  # or each later call of that setter would need its stack
    return is_same_call


def is_of_an_earlier_round(watch: Watch, read: Stamp, store: Access) -> bool:
    """Whether the call that holds the read makes the store further up, as it did in the first round with no look."""
    holder = read.source
    if read.call is None or read.actor is not store.actor:
        return False
    if store.call is not None and store.call.function is read.site.function is store.site.function:
        # A generator's consumer may hold what it has yielded.
        return read.tick > store.call.began and store.site.plan.statement < read.site.plan.statement
    statement = (holder.point or read.site.plan).statement
    if store.site.function is holder.function:
        return store.call is read.call and store.site.plan.statement < statement
    if read.step != store.step:
        watch.calls.note_stack(store)
    link: Link | None = store.callers
    while link is not None and link.call is not read.call:
        link = link.outer
    point = None if link is None or link.source is None else link.source.point
    return point is not None and point.statement < statement


def _source_of(link: Link | None) -> object:
    return None if link is None else link.source


def continue_store(access: Access, last: Access) -> None:
    """As in `self.total = 0` and then `self.total += price`: it is still the task's working value."""
    if (access.op is _SET or access.op is _UPDATE) and access.token is not None:
        if last.continues is not None and last.continues.is_under_way():
            access.continues = last.continues
        elif last.is_blind and last.is_under_way():
            access.continues, last.continues = last, None  # so that no chain grows


def note_replaced(access: Access, location: Location, old: Any) -> None:
    """Its task may be waiting for the old value, and so never look there again."""
    last = location.last
    if last is not None and last.is_blind and last.actor is not access.actor and access.site.is_blind:
        if type(old) is Future:
            if not old.done():
                last.actor.replaced = location, weakref.ref(old)
        elif class_value(type(old), "is_set", None) is not None:
            last.actor.replaced = location, None


def meet_working_values(watch: Watch, access: Access, location: Location) -> None:
    last = location.last
    if last is not None and last.actor is not access.actor:
        _clobber(watch, access, location, _store_clobbered_by(access, last))
    store = location.last_blind
    if store is not None and not store.is_given_up:
        if store.actor is not access.actor and store is not last and _starts_anew(access, store):
            _clobber(watch, access, location, store)  # others have only added to it since
        elif store.actor is access.actor or not (access.is_cumulative or agree(access.before, access.token)):
            store.is_given_up = True


def _store_clobbered_by(access: Access, last: Access) -> Access | None:
    if last.is_blind and (access.op in REMOVALS or _is_twin(access, last)):
        return last
    return last.continues if last.continues is not None and _starts_anew(access, last.continues) else None


def _starts_anew(access: Access, store: Access) -> bool:
    """While the call that made that store is under way. To add its share is no new start."""
    return access.site.is_blind and access.op is _SET and store.is_under_way() and _is_twin(access, store)


def _is_twin(access: Access, store: Access) -> bool:
    return access.site.function is store.site.function and access.actor.is_task


def _clobber(watch: Watch, access: Access, location: Location, store: Access | None) -> None:
    """Another task's store is being replaced or deleted."""
    if store is None or (location.is_per_thread and store.actor.thread != access.actor.thread):
        return
    store.is_given_up = True
    # A framework may call watched code again in a child that seemed to have ended, so both may read the store back.
    _overtake_store(watch, access, location, store, store.actor)
    heir: Actor | None = None if store.actor.heir is None else watch.roster.known(store.actor.heir())
    if heir is not None:
        _overtake_store(watch, access, location, store, heir)


def _overtake_store(watch: Watch, access: Access, location: Location, store: Access, actor: Actor) -> None:
    last = location.last
    if last is None or actor is access.actor or actor.task_address == 0 or actor.epoch != watch.roster.epoch:
        return
    if tasks.has_finished(actor.real_task()) or watch.family.is_awaited_by(access.actor, actor):
        return
    stamp = watch.holders.stamp_of_store(store, location, actor)
    where: Link | None = watch.calls.position_of(store.call) if actor is store.actor else None
    if where is None:  # no watched call that led to the store is left, as under a library's decorator
        where = watch.calls.position_of(actor.innermost_call())
    stamp.pause = pause_at(where)
    stamp.is_handed = watch.holders.was_handed(location, store)
    if store is last.continues:
        stamp.seen = stamp.token = access.before if last.token is UNKNOWN else last.token
        stamp.is_claimed = True
    stamp.go_stale()
