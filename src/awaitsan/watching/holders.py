"""Follows a stamp to whatever holds its value: a call, its callers, or a waiting parent."""

from types import FrameType
from typing import Final, final

from awaitsan.rules.case import Extent, Marker, Op, Role, Token, differ
from awaitsan.watching.calls import Calls
from awaitsan.watching.contention import was_waited_for
from awaitsan.watching.crowds import note_arrival
from awaitsan.watching.family import Family
from awaitsan.watching.locations import Locations
from awaitsan.watching.native import address_of, caller_of, code_in, offset_in
from awaitsan.watching.observer import Observer
from awaitsan.watching.records import Access, Actor, Call, Link, Location, Stamp, first_watched
from awaitsan.watching.shelves import MANY_FOR_ONE_CALL, MOST_FOR_ONE_SOURCE, shelve, take_all
from awaitsan.watching.sites import CONTENDED, RAN, SUSPENDED, Site, Source, function_in

HANDED = Marker("who last handed it on")
_READ, _STORE, _ITEM = Role.READ, Role.STORE, Extent.ITEM
_UPDATE, _APPEND = Op.UPDATE, Op.APPEND  # the second where a Counter has no such key yet
_MOST_LOOSE: Final = 16  # they wait only for the end of their statement
_MOST_PLAIN_CALLERS: Final = 16
_MOST_UNTHINNED: Final = 64  # in one call


@final
class Holders:
    calls: Calls
    family: Family
    locations: Locations
    observers: list[Observer]
    exposes: bool

    def __init__(self, family: Family, locations: Locations) -> None:
        self.calls, self.family, self.locations = family.calls, family, locations
        self.observers, self.exposes = [], False

    def begin(self, site: Site, actor: Actor) -> Stamp | None:
        """A stamp for this run of a read, if some call will have a use for the value later."""
        source, function = site.source, site.function
        is_kept_here = _keeps(source, actor)
        if not is_kept_here:
            if not source.is_returned or not (actor.is_task or actor.is_worker):
                return None
            if not function.can_suspend and not (self.calls.may_use_result(actor) and self._may_be_kept(site, actor)):
                return None
        stamp = self.stamp_here(site, actor, _READ)
        return stamp if is_kept_here or self._pass_up(stamp, stamp.callers) else None

    def _may_be_kept(self, site: Site, actor: Actor) -> bool:
        """False if `_pass_up` would fail among the plain callers. Most results end there, and then need no stack."""
        frame: FrameType | None = caller_of(self.calls.frame_of(site))
        depth: int = 0
        while frame is not None and depth < _MOST_PLAIN_CALLERS:
            function = function_in(code_in(frame))
            if function is None or function.can_suspend:
                break
            source: Source | None = function.source_at(code_in(frame), offset_in(frame))
            if source is None:
                return False
            if _keeps(source, actor):
                return True
            if not source.is_returned:
                return False
            frame, depth = caller_of(frame), depth + 1
        return True

    def stamp_here(self, site: Site, actor: Actor, role: Role) -> Stamp:
        function, frame = site.function, self.calls.frame_of(site)
        call: Call | None = None
        # Nothing would drop the record of a comprehension's own frame.
        if function.can_suspend and function_in(code_in(frame)) is function:
            call = self.calls.of_frame(frame, function, actor)
            callers = self.calls.callers_of_call(call, frame, actor)
        else:
            callers = self.calls.stack_from(caller_of(frame), False, actor)
        stamp = Stamp(site, actor, role, callers, self.calls.roster.next_tick())
        stamp.call, stamp.frame = call, address_of(frame)
        return stamp

    def _pass_up(self, stamp: Stamp, link: Link | None) -> bool:
        """The value is being returned. Finds the first of these callers that keeps it."""
        source, actor, hops = stamp.source, stamp.actor, stamp.hops
        while True:
            receiver = self.calls.receiver_of(source.function, link)
            if receiver is None and source.function.is_async and actor is stamp.actor and first_watched(link) is None:
                if actor.parent is None or not actor.is_task or not actor.parent.is_task:
                    return False
                receiver = self._await_of_result(actor, actor.parent)
                if receiver is None:  # as for `task.result()` after a group
                    receiver, stamp.is_in_a_task = first_watched(actor.created), True
                actor = actor.parent
            if receiver is None or receiver.source is None:
                return False
            stamp.is_distant = stamp.is_distant or (source.is_loosely_returned and stamp.site.source.only_chooses)
            places = source.places if receiver is link else None  # other code between them may repack the result
            source = receiver.source if places is None else receiver.source.part_at(places)
            link, hops = receiver.outer, hops + 1
            if _keeps(source, actor):
                break
            if not source.is_returned:
                return False
        if receiver.call is not None and receiver.call.frame is None:
            return False  # it has ended, as it may have before a generator that it had left is closed
        if actor is not stamp.actor:
            if receiver.call is None:
                return False
            is_indexed = stamp.is_indexed
            stamp.leave_cargo()
            stamp.unindex()
            stamp.actor, stamp.step, stamp.era = actor, actor.step, -1
            if is_indexed:
                stamp.index()
        stamp.source, stamp.call, stamp.frame, stamp.hops = source, receiver.call, receiver.frame, hops
        stamp.gathered_by = None
        return True

    def _await_of_result(self, child: Actor, parent: Actor) -> Link | None:
        waiter = self.family.waiter_of(child) if child.born_in == parent.step else None
        source = None if waiter is None else waiter.source
        if source is None or source.point is None or source.point.header:
            return None
        return waiter if source.is_returned or _keeps(source, parent) else None

    def open(self, stamp: Stamp, location: Location, token: Token) -> None:
        if location.extent is _ITEM and location.pending is None and location.stale is None:
            if location.last is not None and location.token is not token and differ(location.token, token):
                location.last = location.last_blind = None  # unwatched code has written since
            location.token = token
        last = location.last
        if last is not None and last.step == stamp.step and last.actor is stamp.actor:
            stamp.is_own_object = location.extent is _ITEM and type(token) is complex and last.token == token
            is_an_update = last.op is _UPDATE or last.op is _APPEND or last.site.is_fresh
            stamp.follows_own_update = is_an_update and last.prepares_for(stamp)
        stamp.put_on(location, token)
        self._hold(stamp)
        self.announce(stamp)

    def announce(self, stamp: Stamp) -> None:
        observer: Observer
        if self.exposes or stamp.role is _STORE:
            stamp.index()
        for observer in self.observers:
            observer.opened(stamp)

    def _hold(self, stamp: Stamp) -> None:
        source, actor, call = stamp.source, stamp.actor, stamp.call
        window = source.window
        if window is not None and stamp.hops:
            window = source.window_on(stamp.site.state_name)
        if window is not None and window.reached < CONTENDED:
            stamp.window = window
            stamp.location.note_untried()
            window.reach(RAN)
        if call is None and actor.is_worker:
            call = stamp.call = self.calls.of_plain_frame(stamp, stamp.frame, source.function)
        if stamp.role is not _READ:
            return  # the loop's iterator holds it
        if call is None:
            self._hold_loosely(stamp)
            return
        stamp.highest, call.has_reserved = source.highest, call.has_reserved or stamp.is_reserved
        if call.stamps is None:
            call.stamps = [stamp]
        elif not call.stamps:
            call.stamps.append(stamp)
        else:
            latest: Stamp = call.stamps[-1]
            stamp.highest = max(latest.highest, source.highest)
            if latest.site is stamp.site and latest.location is stamp.location and latest.source is source:
                call.stamps.pop().release()
            elif len(call.stamps) >= MANY_FOR_ONE_CALL:
                self.locations.forgotten += shelve(call)
                stamp.highest = source.highest
            call.stamps.append(stamp)
        if call.shelves is not None or len(call.stamps) > _MOST_UNTHINNED:
            note_arrival(self.calls, stamp.location)

    def _hold_loosely(self, stamp: Stamp) -> None:
        """Nothing says when its statement ends, so later ones push it out. Those of one comprehension do not."""
        loose = stamp.actor.loose
        if loose is None:
            loose = stamp.actor.loose = []
        while len(loose) >= _MOST_LOOSE:
            oldest: Stamp = loose[0]
            if stamp.site.is_nested and oldest.frame == stamp.frame and oldest.step == stamp.step:
                if len(loose) < MOST_FOR_ONE_SOURCE:
                    break
                self.locations.forgotten += oldest.is_open
            del loose[0]
            oldest.release()
        loose.append(stamp)

    def leave(self, call: Call, actor: Actor) -> None:
        stamp: Stamp
        stamps = take_all(call)
        if call.gathered is not None and stamps is not None:
            for held in call.gathered.values():
                stamps[:0] = held.values()
            call.gathered = None
        if stamps is not None:
            for stamp in stamps:
                if stamp.call is call and stamp.is_open:
                    self.note_progress(stamp)
                    if stamp.source.is_returned and not stamp.is_dropped and self._pass_up(stamp, call.callers):
                        self._hold(stamp)
                    else:
                        stamp.release()
        if actor.has_stored and call.outer is None and self.family.waiter_of(actor) is not None:
            self._bequeath(actor, not call.has_callers or call.callers is not None)

    def _bequeath(self, child: Actor, may_go_on: bool) -> None:
        """The stores of a child that a task has awaited count as the task's own.

        It `may_go_on` if unwatched code made the call, as a framework calls a dependency and then the handler.
        """
        stamp: Stamp
        heir = child.parent
        child.heir = None if heir is None else heir.task
        for stamps in list((child.revisits or {}).values()) if heir is not None else ():
            for stamp in list(stamps):
                if stamp.role is _STORE and heir is not None and not stamp.is_bequeathed:
                    last: Access | None = stamp.location.last
                    if stamp.is_stale and last is not None and last.actor.descends_from(heir, 0):
                        continue  # to the heir, the write of another child is its own too
                    if may_go_on:
                        stamp.leave_a_copy()
                    stamp.unindex()
                    stamp.actor = heir
                    stamp.index()

    def note_progress(self, stamp: Stamp) -> None:
        window, actor = stamp.window, stamp.actor
        if window is not None and window.reached < CONTENDED and stamp.step != actor.step:
            window.reach(CONTENDED if was_waited_for(actor, stamp.tick) else SUSPENDED)

    # Stores that the task may read back.

    def stamp_of_store(self, store: Access, location: Location, actor: Actor) -> Stamp:
        stamp = Stamp(store.site, actor, _STORE, store.callers, store.tick)
        stamp.frame, stamp.step, stamp.era, stamp.request = store.frame, store.step, store.era, store.request
        stamp.call = store.call
        stamp.put_on(location, store.token)
        return stamp

    def was_handed(self, location: Location, store: Access) -> bool:
        aspect = self.locations.at(location.address, HANDED)
        handing = None if aspect is None else aspect.last
        return handing is not None and handing.actor is store.actor and handing.tick > store.tick


def _keeps(source: Source, actor: Actor) -> bool:
    if actor.is_task:
        return source.is_wanted or source.is_carried
    return actor.is_worker and source.is_threaded
