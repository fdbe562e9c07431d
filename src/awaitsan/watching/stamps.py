"""Notes each read, and takes a task's stamps to the judge when it comes back to their location, which is rare."""

from collections.abc import Callable, Mapping
from types import FrameType
from typing import final

from awaitsan.backends import tasks
from awaitsan.plan import AS_A_FLAG, FOR_NONE, OF_THE_END, SPARES_A_STORE, state_name
from awaitsan.rules import recheck
from awaitsan.rules.case import ABSENT, OVERWRITES, UNKNOWN, Extent, Op, Role, Token, is_set
from awaitsan.watching.actors import Roster
from awaitsan.watching.calls import Calls
from awaitsan.watching.carriers import unload
from awaitsan.watching.contention import contend, list_window
from awaitsan.watching.failures import Failures
from awaitsan.watching.family import Family
from awaitsan.watching.holders import Holders
from awaitsan.watching.influence import is_in_a_getter
from awaitsan.watching.judge import Judge
from awaitsan.watching.layouts import Layouts
from awaitsan.watching.locations import Locations
from awaitsan.watching.native import address_of
from awaitsan.watching.observer import ALL_READS, CHECKS, NO_READS, Observer
from awaitsan.watching.race import Race
from awaitsan.watching.records import Access, Actor, Box, Call, Link, Location, Stamp
from awaitsan.watching.sites import CONTENDED, SUSPENDED, Function, Site, Source

_READ, _STORE = Role.READ, Role.STORE
_USE, _SET, _REMOVE, _CLEAR = Op.USE, Op.SET, Op.REMOVE, Op.CLEAR
_ADDITIONS = frozenset({Op.APPEND, Op.UPDATE})
_RECHECKS, _FINDS, _FEEDS = recheck.Effect.RECHECKS, recheck.Effect.FINDS, recheck.Effect.FEEDS
_ITEM, _WHOLE = Extent.ITEM, Extent.WHOLE


@final
class Watch:
    roster: Roster
    calls: Calls
    family: Family
    locations: Locations
    holders: Holders
    layouts: Layouts
    judge: Judge
    failures: Failures
    observers: list[Observer]
    traces: int
    exposes: bool
    context: Callable[[], Mapping[str, object]] | None  # the application's variables that a report should show
    on_file: Callable[[Site, object, FrameType], None] | None
    _report: Callable[[Race], None]
    _effects: dict[tuple[object, ...], recheck.Effect]

    def __init__(self, report: Callable[[Race], None]) -> None:
        self.roster = Roster()
        self.calls = Calls(self.roster)
        self.family = Family(self.calls)
        self.locations = Locations()
        self.holders = Holders(self.family, self.locations)
        self.layouts = Layouts()
        self._report = report
        self.judge = Judge(self.calls, self.locations, self.found)
        self.failures = Failures(self.calls, self.locations, self.found, self.judge.has_finding)
        self.context = self.on_file = None
        self._effects = {}
        self.observe([])

    def observe(self, observers: list[Observer]) -> None:
        self.observers = self.holders.observers = observers
        self.traces = max([NO_READS] + [observer.traces for observer in observers])
        self.exposes = self.holders.exposes = True in [observer.exposes for observer in observers]

    def reset(self) -> None:
        """Begin an epoch. A stamp from an earlier one may have missed a recheck, so it is never judged."""
        self.roster.epoch = self.roster.next_tick()
        if not self.roster.is_on:
            self.roster.on_since = self.roster.epoch
        self.roster.look_again()
        self.locations.clear()
        self.judge.reset()

    def found(self, race: Race) -> None:
        """A race shows a contended window, whether or not the source did."""
        first: Stamp | None = race.first
        if first is not None:
            window = first.source.window_on(first.site.state_name) or first.source.window or first.site.window
            if window is None and race.origin is None:  # with one, the ledger has listed it there
                window = list_window(first, race.state or first.site.plan.text or race.then.site.plan.text)
            if window is not None:
                window.reach(CONTENDED)
            for window in first.source.function.windows if race.store else ():
                if window.name == state_name(race.state):  # the source shows a column as an attribute of an object
                    window.reach(CONTENDED)
        self._report(race)

    def access(self, site: Site, actor: Actor, op: Op, before: Token, token: Token) -> Access:
        return Access(site, actor, op, before, token, self.roster.next_tick())

    def describe(self, access: Access) -> None:
        """Note what a report would need, while the stack is still there."""
        access.is_kept = True
        self.calls.note_stack(access)
        if self.context is not None and access.context is None:
            access.context = self.context()
        _note_name(access.actor)

    def note_suspect(self, write: Access) -> None:
        """It may make another task fail, by which time its own may be gone."""
        self.calls.note_stack(write)
        if not write.actor.has_stored:
            write.actor.has_stored = True
            _note_name(write.actor)

    def leave(self, function: Function, frame: FrameType, error: BaseException | None) -> None:
        call: Call | None = self.calls.running_in(frame)
        if call is None and not self.roster.is_on:
            return
        actor: Actor = self.roster.running()
        actor.left, actor.left_frame = function, address_of(frame)
        if call is not None:
            try:
                if self.roster.is_on and error is not None:
                    self.fail(actor, frame, error)
                    if actor.revisits is not None and call.stamps is not None and issubclass(type(error), Exception):
                        self.judge.settle_failure(call, frame, error, self.roster.epoch)
                if actor.in_vain is not None:
                    self.judge.settle_wait(actor, [], address_of(frame))
            finally:
                self.calls.leave(frame)
            if call.stamps is not None or call.outer is None:
                self.holders.leave(call, actor)
            call.outer = None  # that may be an abandoned generator, whose own caller would lead to the one before

    def fail(self, actor: Actor, catcher: FrameType | None, error: BaseException | None) -> None:
        if error is not None and (actor.heard is not None or self._may_have_lost_its_cause(actor)):
            self.failures.judge(actor, catcher, error)
        if error is not None and catcher is not None and actor.replaced is not None:
            self.judge.note_wait(actor, catcher, error, self.roster.epoch)
            self.judge.settle_wait(actor, [], address_of(catcher))

    def _may_have_lost_its_cause(self, actor: Actor) -> bool:
        return max(self.locations.lost_cause, self.locations.lost_outcome) > actor.number and actor.is_task

    def is_traced(self, site: Site) -> bool:
        return self.traces == ALL_READS or (self.traces == CHECKS and site.may_precede_store)

    def glance(self, site: Site, actor: Actor, location: Location) -> bool:
        """The usual read, which ends here. Returns whether there is more to it, for `read`."""
        last = location.last
        if last is None or not self._only_reads_back(site, actor, location, last):
            location.read_in = actor.step
        if location.has_untried:
            contend(actor, location)
        if last is not None:
            if last.actor is not actor:
                if _is_telling(site, last):
                    return True
            elif last.heard is not None and _is_counted_after_another(site, last):
                return True
            elif (last.is_blind or last.continues is not None) and self._may_cross_a_window(actor, location):
                return True
        if self.is_traced(site) or location.carried is not None:
            return True
        if not location.indexed:
            return False
        if actor.may_revisit(location):
            return True
        return location.stale is not None and actor.parent is not None and actor.parent.may_revisit(location)

    def _only_reads_back(self, site: Site, actor: Actor, location: Location, last: Access) -> bool:
        """To use its working value is no look at what is there. So the next round of a loop stores blindly again."""
        store = last.blind_store()
        if store is None:
            return False
        if store.actor is actor:
            is_its_own = store.step != actor.step and store.is_under_way()
        else:
            is_its_own = actor.may_revisit(location)  # or was, until another replaced it
        return is_its_own and not self.is_tested(site, actor)

    def _may_cross_a_window(self, actor: Actor, location: Location) -> bool:
        """Whether anyone has yet to hear that the task reads its own store back after an await."""
        store = _own_store(actor, location)
        if store is None or store.era + store.step == actor.era + actor.step:
            return False
        return bool(self.observers) or (store.site.window is not None and store.site.window.reached < SUSPENDED)

    def read(self, access: Access, location: Location, stamps: list[Stamp] | None) -> None:
        """`stamps` are the reader's own that the read may bear on."""
        observer: Observer
        actor, last = access.actor, location.last
        if location.is_opaque and last is not None:
            access.before = last.token
        elif last is not None and last.token is UNKNOWN and _is_a_store_to(last, location, access.before):
            last.token = access.before  # as for one target of several, whose value was not at hand
        if location.stale is not None and actor.parent is not None:
            inherited = self.revisits(actor.parent, location, None) or []
            if last is not None and last.actor is actor:  # it reads its own store, and not its parent's
                inherited = [stamp for stamp in inherited if stamp.role is not _STORE]
            # A job can get here before its task has suspended to wait for it.
            if inherited and (self.family.is_waited_for(actor) or actor.is_current_job()):
                stamps = (stamps or []) + inherited
        if stamps:
            self._revisit(access, location, stamps)
        if last is not None and last.actor is not actor and _is_telling(access.site, last):
            self.hear(access, location, last)
            access.is_overtaken = stamps is not None and True in [stamp.is_stale for stamp in stamps]
        elif last is not None and last.actor is actor and _is_counted_after_another(access.site, last):
            self.hear(access, location, last.heard)
        store = _own_store(actor, location)
        if store is not None:
            if store.site.window is not None and store.step != actor.step:
                store.site.window.reach(SUSPENDED)
            if store.era != actor.era:
                for observer in self.observers:
                    observer.crossed(store.site, None, access.site)
        if location.carried is not None:
            unload(self.calls, access, location)
        if self.is_traced(access.site):
            for observer in self.observers:
                observer.read(access, location)

    def revisits(self, actor: Actor, location: Location | None, found: list[Stamp] | None) -> list[Stamp] | None:
        """Appends the actor's stamps on this location that have something to be judged by."""
        stamp: Stamp
        if location is not None and actor.revisits is not None and actor.may_revisit(location):
            for stamp in list(actor.revisits.get(location, ())):
                if stamp.is_stale or (
                    self.exposes and (stamp.step != actor.step or actor is not self.roster.running())
                ):
                    if found is None:
                        found = []
                    found.append(stamp)
                elif not self.exposes:
                    stamp.unindex()
        return found

    def hear(self, access: Access, location: Location, write: Access | None) -> None:
        """If the task fails later on, this may be why. With no write, unwatched code made the change."""
        actor = access.actor
        if write is not None:
            if write.actor is actor:
                return
            if location.is_item and write.leaves_nothing() and self.holders.was_handed(location, write):
                return  # the message came like that
            write.is_kept = True
        access.heard, access.owner = write, location.owner
        self.calls.note_stack(access)
        if not actor.is_task:
            access.origin = self.roster.registration.get()
        if actor.heard is None:
            actor.heard = {}
        holder = self.calls.last_reached_by(access)  # a getter serves many statements
        actor.heard[access.site, holder] = access

    def is_tested(self, site: Site, actor: Actor) -> bool:
        """Whether the value being read feeds a branch, there or in a call that it is returned to."""
        if not site.may_precede_store:
            return False
        if site.source.is_branched:
            return True
        access = self.access(site, actor, Op.READ, UNKNOWN, UNKNOWN)
        self.calls.note_stack(access)
        return _has_branch(self.calls.reached_by(access))

    def _revisit(self, access: Access, location: Location, stamps: list[Stamp]) -> None:
        self.calls.note_stack(access)
        # Of a value that is there, no use can fail.
        may_fail = access.op is _USE and (self.exposes or access.before in (ABSENT, UNKNOWN, None))
        is_an_act = may_fail or access.site.plan.position != 0
        stamps = [stamp for stamp in stamps if stamp.role is not _STORE or stamp.location is location]
        suspects = [stamp for stamp in stamps if is_an_act or stamp.role is _STORE]
        if suspects:
            self.settle(access, suspects, None)
        self._note_reread(access, location, stamps)

    def _note_reread(self, access: Access, location: Location, stamps: list[Stamp]) -> None:
        stamp: Stamp
        reached = self.calls.reached_by(access)
        is_branched = _has_branch(reached)
        is_only_asserted = is_branched and _is_only_asserted(reached)
        has_only_checked = False not in [_is_only_a_check(stamp) for stamp in stamps]
        for stamp in stamps:
            is_here = stamp.frame == access.frame
            places = is_here and stamp.source.is_measured, is_here and stamp.source.is_an_index
            facts = stamp.role, stamp.location.extent, location.extent, is_branched, access.is_tolerant
            limits = _ignores_the_value(access, stamp, is_only_asserted), _only_finds_the_end(access, stamp)
            effect = self._effect((*facts, *places, stamp.site.is_passed_on, *limits))
            if effect is _RECHECKS:
                self.recheck(stamp, access.before if stamp.location is location else UNKNOWN)
            elif effect is _FINDS:
                stamp.found_at = access.tick
            elif effect is _FEEDS:
                sees_all = location.extent is _WHOLE or (location.extent is _ITEM and stamp.location is location)
                if has_only_checked and sees_all:
                    stamp.seen_at = access.tick
                stamp.note_reread(reached, access.tick)

    def _effect(self, facts: tuple[object, ...]) -> recheck.Effect:
        if facts not in self._effects:
            self._effects[facts] = recheck.effect(recheck.Reread._make(facts))
        return self._effects[facts]

    def recheck(self, stamp: Stamp, token: Token) -> None:
        if stamp.role is _STORE:
            stamp.close()
        else:
            stamp.rechecked_at = self.roster.next_tick()
            self.renew(stamp, token)

    def renew(self, stamp: Stamp, token: Token) -> None:
        observer: Observer
        self.holders.note_progress(stamp)
        stamp.renew(token, self.roster.next_tick())
        if not self.exposes and stamp.role is not _STORE:
            stamp.unindex()
        for observer in self.observers:
            observer.opened(stamp)

    def settle(self, access: Access, stamps: list[Stamp], replaced: list[Stamp] | None) -> bool:
        """The task acts on locations that it has these stamps on. Returns whether that is a race."""
        stamp: Stamp
        observer: Observer
        self.describe(access)
        for stamp in stamps + (replaced or []):
            if stamp.is_stale and self._may_bear_on(stamp, access) and (replaced or _may_be_blamed(stamp, access)):
                if self.judge.settle(access, stamps, replaced or [], self.roster.epoch):
                    return True
                break
        if access.actor.replaced is not None or access.actor.in_vain is not None:
            self.judge.note_clean_up(access, stamps, self.roster.epoch)
        if self.exposes:
            for observer in self.observers:
                observer.exposed(stamps, access)
        return False

    def _may_bear_on(self, stamp: Stamp, then: Access) -> bool:
        """No rule finds fault with a read whose value is not even on this stack."""
        if stamp.role is not _READ or stamp.frame == then.frame or stamp.copies() is not None:
            return True
        link: Link | None = then.callers
        while link is not None and link.frame != stamp.frame:
            link = link.outer
        return link is not None or stamp.actor is not then.actor

    def advance(self, access: Access, stamp: Stamp) -> None:
        """A loop goes on to its next item."""
        observer: Observer
        if stamp.era != access.era:
            for observer in self.observers:
                observer.crossed(stamp.site, None, access.site)
        if stamp.is_stale or (self.exposes and stamp.step != access.step):
            self.holders.note_progress(stamp)
            self.settle(access, [stamp], None)
            self.renew(stamp, UNKNOWN)


def _own_store(actor: Actor, location: Location) -> Access | None:
    last = location.last
    return last.blind_store() if last is not None and last.actor is actor and location.extent is _ITEM else None


def _is_a_store_to(write: Access, location: Location, now: Token) -> bool:
    is_its_own = not location.is_item or write.key == location.key
    return write.op is _SET and location.extent is _ITEM and is_its_own and now is not ABSENT


def _is_only_a_check(stamp: Stamp) -> bool:
    """It took nothing out that the task could have worked on."""
    return stamp.source.is_branched and stamp.location.extent is not _WHOLE


def _is_only_asserted(reached: dict[Source, int]) -> bool:
    """To be sound, and not to equal a value that was kept. The read may be a property's."""
    source: Source
    for source in reached:
        if source.is_branched:
            return source.bit & source.function.plan.only_asserted != 0
    return False


def _ignores_the_value(read: Access, stamp: Stamp, is_only_asserted: bool) -> bool:
    if stamp.role is _STORE:  # a getter's guard passes whoever has stored the value
        is_a_guard = is_only_asserted or bool(read.site.plan.flags & (FOR_NONE | AS_A_FLAG))
        return is_a_guard and is_set(stamp.seen) and is_set(read.before) and is_in_a_getter(read.site)
    if is_only_asserted or read.site.plan.flags & SPARES_A_STORE:
        return True
    if not read.site.asks_for_presence or stamp.site.asks_for_presence or stamp.location.extent is not _ITEM:
        return False
    return stamp.seen not in (ABSENT, UNKNOWN, None) and read.before not in (ABSENT, None)


def _only_finds_the_end(read: Access, stamp: Stamp) -> bool:
    return bool(read.site.plan.flags & ~stamp.site.plan.flags & OF_THE_END)


def _note_name(actor: Actor) -> None:
    if actor.name == "task":
        actor.name = tasks.name_of(actor.real_task())


def _has_branch(reached: dict[Source, int]) -> bool:
    source: Source
    is_branched: bool = False
    for source in reached:
        is_branched = is_branched or source.is_branched
    return is_branched


def _may_be_blamed(stamp: Stamp, then: Access) -> bool:
    if stamp.role is _READ and (stamp.source.is_measured or then.site.plan.position):
        return True
    if then.key is not None and _may_have_met_on_the_key(stamp, then) and then.site.function.plan.walks:
        return True
    return has_a_shape(stamp.role, stamp.location.extent, stamp.is_claimed, then.op, then.is_tolerant, then.before)


def _may_have_met_on_the_key(stamp: Stamp, then: Access) -> bool:
    whole = stamp.location
    return isinstance(whole, Box) and (then.heard is not None or whole.write_lost_at > stamp.tick)


def has_a_shape(role: Role, extent: Extent, is_claimed: bool, op: Op, is_tolerant: bool, now: Token) -> bool:
    """False for the commonest cases that each rule excuses, but for positions and rounds. A test holds it to that."""
    if role is _STORE:
        return op not in OVERWRITES and not is_tolerant
    if role is _READ and is_claimed and op in _ADDITIONS:
        return False
    takes_an_item = op is _REMOVE and extent is not _ITEM and now is not ABSENT
    return role is not _READ or not (takes_an_item or (is_tolerant and op is not _CLEAR))


def _is_counted_after_another(site: Site, own: Access) -> bool:
    """After `users += 1`, a test of the count trusts the task that came before, which may still be setting up."""
    return own.site.counts_in and site.source.is_branched and own.heard is not None and own.heard.is_under_way()


def _is_telling(site: Site, write: Access) -> bool:
    """Whether a failure could come to rest on this read of another actor's write."""
    source = site.source
    if site.is_asserted:
        return True
    if write.leaves_nothing():
        return (
            source.is_used or source.is_returned or not source.is_branched or (site.is_ranked and write.token is None)
        )
    return site.is_dereferenced or (site.may_precede_store and write.is_under_way())
