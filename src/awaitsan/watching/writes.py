"""Notes each write, and notices when it meets another actor's stamp."""

from awaitsan.plan import DELETES, DISCARDS, OF_THE_END
from awaitsan.rules.case import (
    ABSENT,
    CUMULATIVE,
    OVERWRITES,
    UNKNOWN,
    Extent,
    Op,
    Role,
    Token,
    differ,
    freed,
)
from awaitsan.watching.carriers import drop_carried, is_held, load
from awaitsan.watching.contention import contend, note_act
from awaitsan.watching.items import clearing_of, note_any_key_may_be_back, note_claimed, note_stamps_on, take_stamped
from awaitsan.watching.keys import is_plain_key
from awaitsan.watching.native import has_one_holder
from awaitsan.watching.observer import Observer
from awaitsan.watching.overtaking import log_write, overtake
from awaitsan.watching.records import Access, Actor, Box, Location, Stamp
from awaitsan.watching.sites import CONTENDED, Site
from awaitsan.watching.stamps import Watch
from awaitsan.watching.values import base_of, peek_item, token_of
from awaitsan.watching.working import (
    continue_store,
    is_of_an_earlier_round,
    meet_working_values,
    note_blind_store,
    repeats_a_blind_store,
)

_READ, _STORE, _ITERATION = Role.READ, Role.STORE, Role.ITERATION
_SET, _UPDATE, _CLEAR, _INSERT, _REMOVE = Op.SET, Op.UPDATE, Op.CLEAR, Op.INSERT, Op.REMOVE
_ITEM, _WHOLE = Extent.ITEM, Extent.WHOLE


def note_attempt(watch: Watch, access: Access, box: Box, own: Location, touched: list[Location]) -> None:
    """A write that finds nothing to change, as `pop` does with a key that is gone. It may be about to fail."""
    location: Location
    stamps: list[Stamp] | None = None
    for location in touched:
        stamps = watch.revisits(access.actor, location, stamps)
    own.read_in = access.step
    if stamps is not None:
        watch.settle(access, stamps, None)
        for stamp in stamps if access.is_tolerant else ():
            if stamp.location is own:
                watch.recheck(stamp, access.before)
    cause: Access | None = None if access.is_tolerant or own.last is not None else clearing_of(box, access.key)
    for location in () if access.is_tolerant else touched:
        last = location.last
        if last is not None and (location is own or last.op is _CLEAR or (last.is_unnamed and last.is_removal())):
            if cause is None or last.tick > cause.tick:
                cause = last
    if cause is not None and cause.actor is not access.actor:
        watch.hear(access, own, cause)


def note_unnamed(watch: Watch, access: Access, box: Box, container: object) -> None:
    """A write such as `update` or `popitem`. Whether it changed an item shows when that item's reader comes back.

    Only the first in each window is logged, or each such write would take as long as there are readers.
    """
    item: Location
    stamp: Stamp
    if not access.is_removal():
        box.write_lost_at = access.tick
    for item in [*take_stamped(box, access.actor), *access.actor.items_revisited_in(box.address)]:
        if not item.is_item or item.extent is not _ITEM:
            continue
        item.token = UNKNOWN
        is_read: bool = False
        is_its_own: bool = item.pending is not None
        for stamp in item.stamps():
            is_read = is_read or stamp.role is not _STORE
            is_its_own = is_its_own and stamp.actor is access.actor and not stamp.is_stale and not stamp.followers
            if _works_for(watch, access.actor, stamp):
                stamp.token = UNKNOWN  # another value there is no sign of another writer now
            elif stamp.role is _READ and not stamp.is_stale:
                if stamp.token is UNKNOWN and is_plain_key(item.key):  # as where a Counter made up a zero
                    stamp.token = token_of(peek_item(container, base_of(container), item.key))
                overtake(watch, access.actor, stamp)
        if item.stale:
            log_write(watch, access, item)
        if is_read and is_its_own:
            note_claimed(box, item)
        elif is_read:  # a task may have stored thousands of keys that are gone
            note_stamps_on(box, item)


def note_unseen(watch: Watch, access: Access, box: Box, container: object) -> None:
    """A write that is known only by its effect, and too late to say what else came before it or after."""
    location: Location
    note_any_key_may_be_back(box)
    for location in [box] if box.shape is None else [box, box.shape]:
        _meet_stamps(watch, access, location)
        if location.stale:
            log_write(watch, access, location)
    if access.is_unnamed:
        note_unnamed(watch, access, box, container)


def note_possible(watch: Watch, access: Access, shape: Location) -> None:
    """Unwatched code may be about to add or take an item. Only a loop can tell whether it did, from the size."""
    stamp: Stamp
    concerns_a_loop: bool = False
    for stamp in shape.stamps():
        if stamp.role is _ITERATION and not _works_for(watch, access.actor, stamp):
            concerns_a_loop = True
            if not stamp.is_stale:
                overtake(watch, access.actor, stamp)
    if concerns_a_loop:
        log_write(watch, access, shape)


def note_doubtful(watch: Watch, access: Access, location: Location) -> None:
    """A first store, which `__setattr__` may put anywhere. It counts only once an access finds the attribute there."""
    access.call, access.owner = access.actor.innermost_call(), location.owner
    location.last, location.token = access, access.token
    if access.site.is_blind and access.actor.is_task:
        access.is_blind = True
        watch.note_suspect(access)
    watch.locations.tidy()


def note_freed(writer: Actor, location: Location | None) -> None:
    """The value there is about to die, and the next may well get its address."""
    last = None if location is None else location.last
    if last is not None and last.actor is not writer and last.blind_store() is not None and type(last.token) is complex:
        last.token = freed(last.tick)
    stamp: Stamp | None = None if location is None else location.pending
    while stamp is not None:
        if stamp.actor is not writer and stamp.role is _READ and type(stamp.seen) is complex:
            stamp.seen = freed(stamp.tick)
        stamp = stamp.next


def judge_second_insert(watch: Watch, access: Access, item: Location, box: Box, shape: Location) -> None:
    """The store leaves the shape alone, but only because another actor has added that key since the task looked."""
    stamp: Stamp
    actor = access.actor
    if item.read_in == actor.step or actor.may_revisit(item):
        return  # it has looked at that key, which is then judged by itself
    insert: Access | None = _logged_for(item.key, shape) if item.last is None else item.last
    if insert is not None and (insert.op is not _INSERT or insert.actor is actor):
        return
    stamps = []
    for stamp in watch.revisits(actor, shape, None) or ():
        if stamp.role is _READ and stamp.tick < (box.write_lost_at if insert is None else insert.tick):
            stamps.append(stamp)
    if insert is None:
        watch.locations.forgotten += bool(stamps) and bool(access.site.plan.position or access.site.plan.guards)
    elif stamps:
        if insert.has_stack:  # the shape's own log may hold only later ones
            access.meet(insert)
        watch.settle(access, stamps, None)


def _logged_for(key: object, shape: Location) -> Access | None:
    """The key's own location may have been forgotten."""
    write: Access
    for writes in list((shape.writes or {}).values()):
        for write in writes:
            if write.op is _INSERT and write.key == key:
                return write
    return None


def overwrite(watch: Watch, site: Site, actor: Actor, location: Location, op: Op, before: Token, token: Token) -> bool:
    """The usual write: nothing refers to the last one here, and nobody has a stamp here. False for any other."""
    last = location.last
    if last is None or last.is_kept or last.has_stack or not _is_usual(watch, site, actor, location, token):
        return False
    if last.continues is not None and last.actor is not actor:
        return False
    last.repeat(site, actor, op, before, token, watch.roster.next_tick())
    last.key, last.is_unnamed, location.token = None, False, token
    return True


def overwrite_item(
    watch: Watch, site: Site, actor: Actor, item: Location, box: Box, op: Op, before: Token, token: Token
) -> bool:
    """As `overwrite`, but two locations may share their last write."""
    last = item.last
    if last is None or last.is_blind or actor.revisits is not None or not _is_quiet(box):
        return False
    if last.continues is not None and last.actor is not actor:
        return False
    if not _is_usual(watch, site, actor, item, token):
        return False
    box.last = None
    if last.site is site and not last.has_stack and has_one_holder(last):
        last.repeat(site, actor, op, before, token, watch.roster.next_tick())
    else:
        access = item.last = watch.access(site, actor, op, before, token)
        access.key, access.is_kept, access.continues = item.key, True, last.continues
        access.call = actor.innermost_call()
    box.last, item.token, box.token = item.last, token, UNKNOWN
    return True


def _is_usual(watch: Watch, site: Site, actor: Actor, location: Location, token: Token) -> bool:
    if watch.observers or actor.columns is not None or not _is_quiet(location):
        return False
    if token is None or token is ABSENT or site.carries or site.counts_in:
        return False
    store = location.last_blind
    if store is not None:
        may_replace_it = not store.is_given_up and (store.actor is actor or site.is_blind)
        if may_replace_it or (store.actor is actor and store.site is site):
            return False
    return not site.is_blind or location.read_in == actor.step


def _is_quiet(location: Location) -> bool:
    """Whether a write here concerns no stamp and no window."""
    if location.pending is not None or location.stale is not None:
        return False
    return location.carried is None and not location.has_untried


def note_write(
    watch: Watch, access: Access, own: Location, touched: list[Location] | None, displaced: Box | None
) -> None:
    """`own` is the location that the write is about, and `touched` all that it changes, or None for that one alone.

    `displaced` is a container that it takes the place of.
    """
    location: Location
    observer: Observer
    site, actor, op = access.site, access.actor, access.op
    access.call, access.owner = actor.innermost_call(), own.owner
    access.is_cumulative = access.is_cumulative or site.is_fresh or (op is not _SET and op in CUMULATIVE)
    if watch.locations.lost_stores.uncounted and _may_meet_a_lost_store(access, own):
        watch.locations.forgotten += watch.locations.lost_stores.count_if_hit(access)
    has_working_value = own.last is not None and own.last.blind_store() is not None
    if own.extent is _ITEM and (has_working_value or own.pending is not None or own.stale is not None):
        _check_continuity(watch, access, own)
        if own.last is not None and own.last.actor is actor:
            continue_store(access, own.last)
    if access.token is None and access.before is None and own.last is not None and own.last.token is None:
        access.heard = own.last.first_of_its_run()
        access.heard.is_kept = True
    elif site.counts_in and own.extent is _ITEM and own.last is not None and own.last.actor is not actor:
        own.last.is_kept = True
        access.meet(own.last)
    may_be_judged: bool = actor.revisits is not None or (actor.parent is not None and actor.parent.revisits is not None)
    had_read: bool = may_be_judged and _judge_write(watch, access, own, touched or [own], displaced)
    had_read = had_read or (own.read_in == actor.step and not repeats_a_blind_store(watch, access, own))
    if touched is None:
        had_read = _touch(watch, access, own) or had_read
    else:
        for location in touched:
            had_read = _touch(watch, access, location) or had_read
        access.is_kept = access.is_kept or len(touched) > 1
    own.token = access.token
    if site.is_blind and actor.is_task and not had_read and own.extent is _ITEM:
        note_blind_store(watch, access, own)
    elif site.counts_in or access.leaves_nothing():
        watch.note_suspect(access)
    if actor.columns is not None and not own.is_item:
        watch.calls.note_stack(access)
        access.is_kept, access.address = True, own.address
        actor.columns.assigned.setdefault(own.key, {})[site] = access, own
    if site.carries and actor.is_task:
        load(watch.calls, access, own)
    for observer in watch.observers:
        observer.wrote(access, own, touched or [own])
    watch.locations.tidy()


def _may_meet_a_lost_store(access: Access, own: Location) -> bool:
    if not access.is_removal():
        return access.site.is_blind and access.actor.is_task and own.extent is _ITEM and own.last_blind is None
    return own.last is None or (isinstance(own, Box) and own.write_lost_at != 0)


def _touch(watch: Watch, access: Access, location: Location) -> bool:
    """Returns whether the writer had read it."""
    if location.has_untried:
        contend(access.actor, location)
    if location.extent is _ITEM:
        meet_working_values(watch, access, location)
    had_read: bool = location.pending is not None and _meet_stamps(watch, access, location)
    if location.stale:
        log_write(watch, access, location)
    if location.carried is not None:
        is_built_on = location.extent is _ITEM and access.is_cumulative
        drop_carried(location, access.actor if is_built_on else None)
    location.token, location.last = UNKNOWN, access
    return had_read


def _check_continuity(watch: Watch, access: Access, location: Location) -> None:
    """It should hold what was last seen in it. If not, unwatched code wrote it, or the address is reused."""
    stamp: Stamp
    if location.token is UNKNOWN and location.last is not None and location.last.is_blind:
        location.last.token = access.before
    if location.token is access.before or not differ(location.token, access.before):
        return
    location.last = location.last_blind = None
    for stamp in location.stamps():
        if stamp.tick <= location.reborn_at and differ(stamp.token, access.before):  # two signs of another object
            stamp.close()
            continue
        if stamp.actor is access.actor and stamp.role is _READ and stamp.step != access.step:
            if access.op is _SET and not location.writes and stamp.tick > watch.roster.epoch:
                watch.describe(access)
                if watch.judge.settle_unseen(access, stamp):
                    return
        if stamp.role is _STORE or (location.ref is None and access.before is ABSENT):
            stamp.close()


def _judge_write(watch: Watch, access: Access, own: Location, touched: list[Location], displaced: Box | None) -> bool:
    """Returns whether the writer had read one of the locations."""
    location: Location
    stamp: Stamp
    actor: Actor = access.actor
    stamps: list[Stamp] | None = None
    replaced: list[Stamp] | None = None
    if actor.revisits:
        for location in touched:
            stamps = watch.revisits(actor, location, stamps)
        if displaced is not None:
            replaced = watch.revisits(actor, displaced.shape, watch.revisits(actor, displaced, None))
            for location in actor.items_revisited_in(displaced.address):
                replaced = watch.revisits(actor, location, replaced)
    if actor.parent is not None and actor.parent.revisits:
        inherited: list[Stamp] | None = None
        for location in touched:
            inherited = watch.revisits(actor.parent, location, inherited)
        if inherited is not None and watch.family.is_waited_for(actor):
            stamps = inherited if stamps is None else stamps + inherited
    is_a_race = (stamps is not None or replaced is not None) and watch.settle(access, stamps or [], replaced)
    if access.op is _REMOVE and not is_a_race and access.site.plan.flags & (DELETES | DISCARDS):
        _judge_deletion(watch, access)
    had_read = False
    for stamp in stamps or ():
        had_read = had_read or _has_looked(watch, stamp, access)
        if stamp.role is _READ and not stamp.is_claimed and stamp.step != access.step:
            _end_window(access, stamp)
            watch.holders.note_progress(stamp)
        if stamp.role is _STORE and access.op is not _UPDATE:
            stamp.close()
        elif own.extent is _ITEM and stamp.location.extent is _WHOLE:
            pass  # a write to one key settles nothing about the others
        elif access.op in OVERWRITES or access.is_tolerant or stamp.role is _STORE:
            watch.renew(stamp, access.token)
        stamp.is_claimed = True
    return had_read


def _judge_deletion(watch: Watch, access: Access) -> None:
    location: Location
    stamps: list[Stamp] | None = None
    for location in watch.locations.inside(access.before):
        stamps = watch.revisits(access.actor, location, stamps)
    if stamps is not None:
        watch.describe(access)
        watch.judge.settle_inside(access, stamps, watch.roster.epoch)


def _meet_stamps(watch: Watch, access: Access, location: Location) -> bool:
    actor = access.actor
    had_read: bool = False
    following: Stamp | None = location.pending
    while following is not None:
        stamp, following = following, following.next
        if _works_for(watch, actor, stamp):
            had_read = had_read or _has_looked(watch, stamp, access)
            _claim(watch, access, stamp)
        elif stamp.role is _STORE or not is_held(stamp):
            stamp.close()
        elif not location.is_per_thread or stamp.actor.thread == actor.thread:
            overtake(watch, actor, stamp)
            if stamp.window is not None and actor.is_task and not actor.is_kin_of(stamp.actor):
                stamp.window.reach(CONTENDED)
    return had_read


def _has_looked(watch: Watch, stamp: Stamp, write: Access) -> bool:
    """At what the write replaces. To hand on the container does not count, nor to have read it in an earlier step."""
    is_recent = stamp.location.extent is _ITEM or stamp.step == write.step
    if stamp.role is not _READ or not is_recent or stamp.site.is_passed_on:
        return False
    return not (write.site.is_blind and is_of_an_earlier_round(watch, stamp, write))


def _works_for(watch: Watch, writer: Actor, stamp: Stamp) -> bool:
    reader: Actor = stamp.actor
    if reader.is_worker and reader.thread == writer.thread and not writer.is_worker:
        return True  # the reader has called `asyncio.run`, and nothing interrupted it
    return reader is writer or watch.family.is_awaited_by(writer, reader)


def _claim(watch: Watch, access: Access, stamp: Stamp) -> None:
    observer: Observer
    if stamp.role is _STORE:
        if access.op is not _UPDATE:
            stamp.close()
        return
    if stamp.role is _READ and not stamp.is_claimed:
        if stamp.step == access.step:
            if access.acts_on is None and stamp.call is not None and _decides(stamp):
                access.acts_on = stamp.site
            if access.is_cumulative:
                stamp.is_reserved = True
                if stamp.call is not None:
                    stamp.call.has_reserved = True
        else:
            _end_window(access, stamp)
        if stamp.era != stamp.actor.era:
            for observer in watch.observers:
                observer.crossed(stamp.site, stamp.source, access.site)
    watch.holders.note_progress(stamp)
    stamp.is_claimed, stamp.token = True, access.token


def _end_window(write: Access, read: Stamp) -> None:
    write.ends_a_window = write.ends_a_window or _decides(read)
    write.follows_a_read = read.location.read_in == write.step
    note_act(read)


def _decides(read: Stamp) -> bool:
    """Whether a later write there may be an act on it. A number that the task has drawn decides nothing."""
    return not read.follows_own_update and (read.source.is_branched or bool(read.site.plan.flags & OF_THE_END))
