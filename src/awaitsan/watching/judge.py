"""A task has come back to a location that another actor wrote meanwhile. Builds each case, and asks the rules."""

import sys
from collections.abc import Callable

from awaitsan import plan
from awaitsan.backends import tasks
from awaitsan.finding import Harm, Kind
from awaitsan.rules import RULES
from awaitsan.rules.advice import cure_for, harm_of
from awaitsan.rules.case import (
    UNKNOWN,
    Case,
    Extent,
    First,
    Op,
    Other,
    Role,
    Then,
    Token,
    differ,
    is_scalar,
)
from awaitsan.watching.influence import (
    Influences,
    flow_between,
    influences_on,
    stores_what_it_read,
    was_at_a_block,
    was_read_by_the_callee,
)
from awaitsan.watching.locations import Locations
from awaitsan.watching.race import Race, links
from awaitsan.watching.records import Access, Stamp
from awaitsan.watching.sites import Function, Site


class Encounter:
    """One stamp and the access that comes back to it. It makes a case with any other write."""

    def __init__(self, stamp: Stamp, then: Access, influences: Influences, replaces: bool = False) -> None:
        self.stamp, self.access = stamp, then
        self.first, self.then = _first(stamp), _then(stamp, then, replaces)
        self.flow, self._reread_at = flow_between(stamp, then, influences)
        self._is_fresh = then.site.is_fresh and stamp.actor.is_task
        self._may_skip_it = bool(then.site.plan.flags & plan.PERHAPS)

    def case(self, other: Access, now: Token | None = None, is_supposed: bool = False) -> Case:
        """A supposed write is one that only might have come in between."""
        stamp, then = self.stamp, self.then
        if is_supposed:
            then = then._replace(now=now, finds_the_same_size=False)
        elif then.op is Op.REPLACE:
            then = then._replace(now=other.token)
        did_reread = self._reread_at > (0 if is_supposed else other.tick)
        is_rechecked = not is_supposed and stamp.rechecked_at > other.tick
        written_at = self.access.step if is_supposed else other.tick
        flow = self.flow._replace(
            is_reread=self._is_fresh or did_reread,
            has_skipped_reread=self._may_skip_it and not did_reread,
            is_rechecked=is_rechecked,
            is_found_again=stamp.found_at > written_at,
            is_seen_again=stamp.seen_at > written_at,
        )
        return Case(self.first, _other(stamp, other, self.access), then, flow)


class Judge:
    def __init__(self, locations: Locations, report: Callable[[Race], None]) -> None:
        self._locations, self.report = locations, report
        self._blamed: set[tuple[Function, plan.Statement]] = set()

    def has_finding(self, site: Site) -> bool:
        return (site.function, site.plan.statement) in self._blamed

    def reset(self) -> None:
        self._blamed = set()

    def settle(self, then: Access, stamps: list[Stamp], replaced: list[Stamp], epoch: int) -> bool:
        """One access gives one finding: the earliest kind, with the latest first access that qualifies."""
        crossed = [
            (stamp, replaces, others)
            for replaces, group in ((False, stamps), (True, replaced))
            for stamp in group
            if stamp.is_stale and stamp.tick > epoch and (others := _others(stamp, then))
        ]
        if not crossed:
            return False
        influences, cases = influences_on(then, then.actor.waiter, self._idle_owner(then, stamps)), []
        for stamp, replaces, others in sorted(crossed, key=lambda item: -item[0].tick):
            encounter = Encounter(stamp, then, influences, replaces)
            cases += [(stamp, other, encounter.case(other)) for other in others]
        for kind, excuse in RULES:
            for first, other, case in cases:
                if excuse(case) is None:
                    subject = None if _names_its_state(first) else other
                    cure = cure_for(kind, case, was_at_a_block(first, first.source), other.actor.name == tasks.CALLBACK)
                    self._found(Race(kind, first, other, then, harm_of(kind, case), cure=cure, subject=subject))
                    for stamp in (*stamps, *replaced):
                        if stamp.role is not Role.ITERATION:
                            stamp.close()
                    return True
        return False

    def settle_unseen(self, then: Access, stamp: Stamp) -> bool:
        """The location does not hold what the task read, and no watched code has written it."""
        if then.site.is_fresh or not (is_scalar(stamp.token) and is_scalar(then.before)):
            return False
        location = stamp.location
        if not differ(stamp.token, then.before) or (
            location.ref is None and stamp.site.plan.text != then.site.plan.text
        ):
            return False  # with no weak reference, nothing else shows that this is the object that was read
        if any(own.actor is then.actor and not differ(own.token, then.before) for own in location.stamps()):
            return False  # it has read the new value too
        if not flow_between(stamp, then, influences_on(then, None, self._idle_owner(then, [stamp])))[0].derived:
            return False
        self._found(Race(Kind.LOST_UPDATE, stamp, None, then, Harm.LOST))
        stamp.close()
        return True

    def _idle_owner(self, then: Access, stamps: list[Stamp]) -> plan.Sources:
        """The parameter whose attribute is stored, unless the value takes a field of it that was set since the read.

        A caller counts any object that it has shown a value as holding it. Here that guess can be checked.
        """
        planned, store = then.site.function.plan, then.site.plan
        owner = store.text.rpartition(".")[0]
        if owner not in planned.parameters:
            return 0
        for site in planned.sites:
            if site.bit & store.data and site.text.rpartition(".")[0] == owner and site.label != store.label:
                for stamp in stamps:
                    field = self._locations.at(stamp.location.address, sys.intern(site.label))
                    if field is not None and field.last is not None and field.last.tick > stamp.tick:
                        return 0
        return 3 << 2 * planned.parameters.index(owner)

    def _found(self, race: Race) -> None:
        self._blamed.add((race.then.site.function, race.then.site.plan.statement))
        self.report(race)


def _others(stamp: Stamp, then: Access) -> list[Access]:
    """The writes in its window, the latest first."""
    writes = [write for sort in list((stamp.location.writes or {}).values()) for write in sort]
    if then.heard is not None and stamp.location.extent is not Extent.ITEM:
        writes.append(then.heard)  # the last to the same key, which may have been followed by many to others
    writes = [write for write in writes if write.tick > stamp.tick]
    if stamp.location.extent is Extent.ITEM:
        # A write that names no key is to blame only for a change that no other write explains.
        has_changed = then.key == stamp.location.key and differ(stamp.token, then.before)
        writes = [write for write in writes if not write.is_unnamed] or (writes if has_changed else [])
    others = [write for write in writes if write.actor is not stamp.actor and write.actor is not then.actor]
    return sorted(others, key=lambda write: -write.tick)


def _is_found_by_its_iterator(stamp: Stamp) -> bool:
    """The source of such a loop does not show which container it walks. Its stamp has the size."""
    return stamp.role is Role.ITERATION and stamp.seen is not UNKNOWN


def _names_its_state(stamp: Stamp) -> bool:
    """False for a loop that may walk several containers. The other write names the one that changed."""
    return stamp.role is not Role.ITERATION or not (stamp.site.name == "zip" or _is_found_by_its_iterator(stamp))


def _first(stamp: Stamp) -> First:
    site = stamp.site
    return First(
        stamp.role,
        stamp.location.extent,
        stamp.seen,
        is_claimed=stamp.is_claimed,
        is_own_object=stamp.is_own_object,
        follows_own_update=stamp.follows_own_update,
        is_tested_at_once=site.source.is_branched,
        is_truth_test=_is_truth_test(stamp),
        is_test_for_zero=bool(site.plan.flags & plan.FOR_ZERO),
        is_before_a_key=bool(site.plan.flags & plan.BEFORE_A_KEY),
        is_membership_test=site.is_membership_test,
        is_only_passed_on=site.is_passed_on and (not site.source.is_branched or was_read_by_the_callee(stamp)),
        is_on_thread=stamp.actor.is_worker,
        is_construction=stamp.role is Role.STORE and _is_construction(stamp),
        had_read=stamp.role is Role.STORE and stores_what_it_read(stamp),
    )


def _is_truth_test(stamp: Stamp) -> bool:
    """Also where the read is in a `__len__`, and the test in its caller."""
    tests = [site for site in stamp.source.function.plan.sites if site.bit == stamp.source.bit] if stamp.hops else []
    return any(site.flags & plan.TRUTH for site in (stamp.site.plan, *tests))


def _is_construction(stamp: Stamp) -> bool:
    """Whether a constructor made the store, through methods of its own object."""
    if not stamp.site.plan.text.startswith("self."):
        return False
    for link in links(stamp.callers):
        if link.function is None:
            continue
        point = link.source and link.source.point
        if not point or not (point.receiver or 0) & 3:  # the first parameter's bits
            return False
        if link.function.plan.qualname.rpartition(".")[2] in plan.CONSTRUCTORS:
            return True
    return False


def _then(stamp: Stamp, then: Access, replaces: bool) -> Then:
    site, flags = then.site, then.site.plan.flags
    is_tested = is_polled = False
    if stamp.role is Role.STORE and then.op in (Op.READ, Op.USE):
        reached = [site.source]
        for link in links(then.callers):
            if reached[-1].is_returned and link.source is not None:
                reached.append(link.source)
        is_tested = any(item.is_branched for item in reached) and not any(item.is_used for item in reached)
        is_polled = any(item.is_polled for item in reached)
    is_same_function = stamp.site.function is site.function
    is_same_call = is_same_function and stamp.frame == then.frame
    has_ended = not site.function.can_suspend or (stamp.call is not None and stamp.call.frame is None)
    return Then(
        Op.REPLACE if replaces else then.op,
        UNKNOWN if replaces else then.token,
        then.before,
        is_keyed=then.key is not None and not replaces,
        is_cumulative=then.is_cumulative,
        is_tolerant=then.is_tolerant,
        is_handled=bool(flags & plan.CAUGHT) or (site.name == "get" and stamp.location.is_item),
        is_del=then.op is Op.REMOVE and bool(flags & plan.DELETES) and not replaces,
        is_dereferenced=site.is_dereferenced,
        is_constant=bool(flags & plan.CONSTANT),
        counts_out=bool(flags & plan.COUNTS_OUT),
        stores_shared_result=bool(flags & plan.JOINED),
        notes_a_failure=bool(flags & ~stamp.site.plan.flags & plan.IN_HANDLER),
        saves_old_value=bool(flags & plan.SAVED),
        moves_old_value=bool(flags & plan.MOVED),
        leaves_it_empty=then.op is Op.CLEAR or bool(flags & plan.EMPTIES),
        finds_the_same_size=stamp.site.reads_shape and then.size == stamp.seen and then.size >= 0,
        is_tested=is_tested,
        is_in_later_call=is_same_function and has_ended,
        tests_own_flag=is_same_call and not (is_polled or stamp.is_claimed or flags & plan.COMPARED),
    )


def _other(stamp: Stamp, other: Access, then: Access) -> Other:
    has_grown_or_shrunk = _is_found_by_its_iterator(stamp) and stamp.seen != then.size
    return Other(
        other.op,
        other.token,
        is_cumulative=other.is_cumulative,
        is_keyed=other.key is not None,
        has_key_of_then=other.key == then.key,
        moves_items=other.moves_items,
        changed_size=other.before is UNKNOWN and (other.size != then.size or has_grown_or_shrunk),
        is_twin=other.site.function is stamp.site.function and other.actor.is_task,
        is_on_thread=other.actor.is_worker or other.actor.thread != stamp.actor.thread,
        is_at_site_of_then=other.site is then.site,
        is_message=stamp.is_handed or other.actor.descends_from(stamp.actor, stamp.tick),
        is_awaited=other.actor.number == stamp.awaited,
    )
