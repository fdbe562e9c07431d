"""Turns the records of three accesses into a case, which is all that the rules get to see."""

import sys
from types import NoneType
from typing import NamedTuple

from awaitsan import plan
from awaitsan.analysis.vocabulary import LOOKUP_ERRORS
from awaitsan.backends.positions import line_at
from awaitsan.rules.case import (
    ABSENT,
    UNKNOWN,
    Case,
    First,
    Op,
    Other,
    Role,
    Then,
    Token,
    agree,
)
from awaitsan.watching.influence import (
    Influences,
    comes_from_a_join,
    flow_between,
    gives_its_value,
    influences_on,
    is_in_a_getter,
    stores_what_another_made,
    stores_what_it_read,
    was_read_by_the_callee,
)
from awaitsan.watching.race import links
from awaitsan.watching.records import Access, Actor, Call, Stamp
from awaitsan.watching.sites import Function, Site, Source
from awaitsan.watching.walks import with_its_round


class Encounter:
    """One stamp and the access that comes back to it. It makes a case with any other write."""

    def __init__(self, stamp: Stamp, then: Access, influences: Influences, replaces: bool = False) -> None:
        self.stamp, self.access, self._influences = stamp, then, influences
        self.first, self.then = _first(stamp), _then(stamp, then, influences, replaces)
        self.flow, self._reread_at = flow_between(stamp, then, influences)
        self._is_fresh = then.site.is_fresh and stamp.actor.is_task
        self._may_skip_it = bool(then.site.plan.flags & plan.PERHAPS)

    def case(self, other: Access, now: Token | None = None, is_supposed: bool = False) -> Case:
        """A supposed write is one that only might have come in between."""
        stamp, then = self.stamp, self.then
        if is_supposed:
            then = then._replace(now=now, finds_the_same_size=False, growth=_growth(stamp.seen, now))
        elif then.op is Op.REPLACE:
            then = then._replace(now=other.token)
        if then.tests_own_flag and stamp.frame != self.access.frame and _user_of(other) is not _user_of(stamp):
            then = then._replace(tests_own_flag=False)  # a setter serves other functions too
        did_reread = self._reread_at > (0 if is_supposed else other.tick)
        is_rechecked = (not is_supposed and stamp.rechecked_at > other.tick) or _is_vouched_for(stamp, self.access)
        written_at = self.access.step if is_supposed else other.tick
        flow = self.flow._replace(
            is_reread=self._is_fresh or did_reread,
            has_skipped_reread=self._may_skip_it and not did_reread,
            is_rechecked=is_rechecked,
            is_found_again=stamp.found_at > written_at,
            is_seen_again=stamp.seen_at > written_at,
        )
        if then.is_keyed:
            flow = with_its_round(flow, stamp, self.access, self._influences, written_at)
        return Case(self.first, _other(stamp, other, self.access), then, flow)


def is_found_by_its_iterator(stamp: Stamp) -> bool:
    """The source of such a loop does not show which container it walks. Its stamp has the size."""
    return stamp.role is Role.ITERATION and stamp.seen is not UNKNOWN


def _is_vouched_for(read: Stamp, then: Access) -> bool:
    """It sets a flag again, under a version number that a callee read in the same step. That may guard other state."""
    is_a_flag = then.site.plan.flags & plan.CONSTANT and agree(then.before, then.token) and read.role is Role.READ
    call = then.call if is_a_flag and then.site.plan.flags & plan.VOUCHED else None
    return call is not None and read.tick < call.began and any(own.step == read.step for own in call.held())


def _first(stamp: Stamp) -> First:
    site = stamp.site
    return First(
        stamp.role,
        stamp.location.extent,
        stamp.seen,
        is_claimed=stamp.is_claimed,
        is_own_value=site.is_blind and bool(site.plan.flags & plan.KEPT),
        is_own_object=stamp.is_own_object,
        follows_own_update=stamp.follows_own_update,
        is_tested_at_once=site.source.is_branched,
        is_truth_test=_is_truth_test(stamp),
        is_flag_test=bool(site.plan.flags & plan.AS_A_FLAG),
        is_test_for_none=bool(site.plan.flags & plan.FOR_NONE),
        is_test_for_zero=bool(site.plan.flags & plan.FOR_ZERO),
        is_before_a_key=bool(site.plan.flags & plan.BEFORE_A_KEY),
        is_membership_test=site.is_membership_test,
        is_search=bool(site.plan.flags & plan.SEARCH),
        is_of_the_end=bool(site.plan.flags & plan.OF_THE_END),
        is_ranked=site.is_ranked,
        gives_next_number=bool(site.plan.flags & plan.NUMBERS),
        is_only_passed_on=site.is_passed_on and (not site.source.is_branched or was_read_by_the_callee(stamp)),
        is_on_thread=stamp.actor.is_worker,
        is_construction=stamp.role is Role.STORE and _is_construction(stamp),
        is_memo=stamp.role is Role.STORE and _is_a_memo(site),
        had_read=stamp.role is Role.STORE and stores_what_it_read(stamp),
    )


def _is_truth_test(stamp: Stamp) -> bool:
    """Also where the read is in a `__len__`, and the test in its caller."""
    tests = [site for site in stamp.source.function.plan.sites if site.bit == stamp.source.bit] if stamp.hops else []
    return any(site.flags & plan.TRUTH for site in (stamp.site.plan, *tests))


def _is_a_memo(store: Site) -> bool:
    planned = store.function.plan
    takes_nothing = planned.is_method and planned.parameters[1:] == ("*",)
    flags = {site.text for site in planned.sites if site.bit & store.plan.guards}
    resets_one = any(site.flags & plan.CONSTANT and site.text in flags for site in planned.sites)
    return takes_nothing and resets_one and not planned.can_suspend and is_in_a_getter(store)


def _is_construction(stamp: Stamp) -> bool:
    """Whether a constructor made the store, through methods of its own object."""
    if not stamp.site.plan.text.startswith("self."):
        return False
    for link in links(stamp.callers):
        if link.function is None:
            continue
        point = link.source and link.source.point
        if not point or not (point.receiver or 0) & plan.FIRST_PARAMETER:
            return False
        if link.function.plan.qualname.rpartition(".")[2] in plan.CONSTRUCTORS:
            return True
    return False


def _then(stamp: Stamp, then: Access, influences: Influences, replaces: bool) -> Then:
    site, flags = then.site, then.site.plan.flags
    is_tested = is_repeated = False
    if stamp.role is Role.STORE and then.op in (Op.READ, Op.USE):
        reached = [site.source]
        for link in links(then.callers):
            if reached[-1].is_returned and link.source is not None:
                reached.append(link.source)
        is_tested = _is_only_tested(site, reached)
        is_repeated = any(item.is_polled for item in reached) or _was_tested_since(stamp)
    test = _in_the_call_of(stamp, then) if is_tested else None
    # A helper's last wait may be for a connection of its own, so only the same value shows that the work was shared.
    is_joined = bool(flags & plan.JOINED) or (then.token is not UNKNOWN and comes_from_a_join(stamp, influences))
    is_joined = is_joined or stores_what_another_made(stamp, then, influences)
    return Then(
        Op.REPLACE if replaces else then.op,
        UNKNOWN if replaces else then.token,
        then.before,
        is_keyed=then.key is not None and not replaces,
        is_at_a_fresh_index=bool(flags & plan.AT_A_FRESH_INDEX),
        is_cumulative=then.is_cumulative,
        is_tolerant=then.is_tolerant,
        is_handled=_is_handled(stamp, then),
        is_del=then.op is Op.REMOVE and bool(flags & plan.DELETES) and not replaces,
        drops_the_item=bool(flags & (plan.DELETES | plan.DISCARDS)),
        is_dereferenced=site.is_dereferenced,
        is_constant=bool(flags & plan.CONSTANT),
        counts_out=bool(flags & plan.COUNTS_OUT),
        takes_off_what_it_read=bool(flags & plan.TAKES_OFF_READ),
        stores_shared_result=is_joined,
        pairs_the_result=bool(flags & plan.PAIRS),
        notes_a_failure=bool(flags & ~stamp.site.plan.flags & plan.IN_HANDLER),
        is_called_on_failure=_is_called_on_failure(stamp, then),
        is_on_cancellation=not issubclass(type(sys.exception()), (Exception, NoneType)),
        saves_old_value=bool(flags & plan.SAVED),
        moves_old_value=bool(flags & plan.MOVED),
        leaves_it_empty=then.op is Op.CLEAR or then.token == "" or bool(flags & plan.EMPTIES),
        clears_what_it_sent=bool(flags & plan.SENT),
        keeps_the_tail=bool(flags & plan.KEEPS_THE_TAIL),
        finds_the_same_size=stamp.site.reads_shape and then.size == stamp.seen and then.size >= 0,
        growth=_growth(stamp.seen, _size_now(then) if stamp.site.reads_shape else then.before),
        is_tested=is_tested,
        is_in_later_call=stamp.role is Role.STORE and _is_in_later_call(stamp, then),
        tests_own_flag=test is not None and not (is_repeated or stamp.is_claimed or test.flags & plan.COMPARED),
    )


def _size_now(then: Access) -> Token:
    return UNKNOWN if then.size < 0 else then.size


def _growth(old: Token, new: Token) -> int:
    return (new > old) - (new < old) if isinstance(old, int | float) and isinstance(new, int | float) else 0


def _is_only_tested(read: Site, reached: list[Source]) -> bool:
    if any(item.is_used for item in reached):
        return False
    last = reached[-1]
    if len(reached) > 1 and not (last.is_returned or last.is_awaited_at_once):
        return True  # by the caller, or else it was called for its guard alone
    tests = reached[1:] if gives_its_value(read.plan, read.function.plan) else reached
    return any(item.is_branched for item in tests)


def _in_the_call_of(store: Stamp, read: Access) -> plan.SitePlan | None:
    """The read as the call that stored spells it, if it does so itself or through a property."""
    if store.site.function is read.site.function and store.frame == read.frame:
        return read.site.plan
    setting, getting = store.callers, read.callers
    if setting is None or getting is None or setting.source is None or getting.source is None:
        return None
    if setting.call is None or setting.call is not getting.call or setting.source.bit:  # only a store is no source
        return None
    if setting.source.point is None or not setting.source.point.given:  # a literal, as for `dirty`, is nobody's own
        return None
    return next((site for site in getting.source.function.plan.sites if site.bit == getting.source.bit), None)


def _user_of(setting: Stamp | Access) -> Function | None:
    return None if setting.callers is None else setting.callers.function


def _is_handled(stamp: Stamp, then: Access) -> bool:
    site = then.site
    if then.before is None:
        return "AttributeError" in _errors_named_for(stamp, then)
    if site.plan.flags & plan.CAUGHT or (site.name == "get" and stamp.location.is_item):
        return True
    return then.before is ABSENT and not LOOKUP_ERRORS.isdisjoint(_errors_named_for(stamp, then))


def _errors_named_for(stamp: Stamp, then: Access) -> set[str]:
    """Around the act, and around each call on the way to it from the one that holds the window."""
    own = then.site.function.plan.errors_named_at(then.site.plan.line)
    named = set(own)
    for link in links(then.callers):
        if link.function is not None:
            named |= link.function.plan.errors_ended_at(line_at(link.code, link.offset))
            if link.frame == stamp.frame:
                return named
    return own


def _is_called_on_failure(stamp: Stamp, then: Access) -> bool:
    """Whether a call on the way from the check to the act stands under an `except`, and the check does not."""
    is_handling = False
    for link in links(then.callers):
        if link.source is not None:
            handling = link.source.function.plan.in_handler
            is_handling = is_handling or bool(link.source.bit & handling)
            if link.frame == stamp.frame:
                return is_handling and not stamp.source.bit & handling
    return False


def _was_tested_since(store: Stamp) -> bool:
    """Then a further test only checks again, as under the lock of a double check."""
    beside = list((store.actor.revisits or {}).get(store.location, ()))
    return any(own.role is Role.READ and own.source.is_branched and own.tick > store.tick for own in beside)


def _is_left(store: Stamp) -> bool:
    """By the setter, and by its caller."""
    return all(stop.has_ended() for stop in _way_to(store)[:2])


def _is_in_later_call(store: Stamp, then: Access) -> bool:
    """Of a function that led to the store, and that has now passed it by."""
    earlier = _way_to(store)
    if store.site.function is then.site.function and earlier[0].has_ended():
        return True
    ended = {stop.function: stop for stop in earlier if stop.has_ended()}
    going_on = {stop.call for stop in earlier if not stop.has_ended()}
    later = (stop for stop in _way_to(then) if stop.call is None or stop.call not in going_on)
    return any(stop.function in ended and _are_on_one_path(ended[stop.function], stop) for stop in later)


class _Stop(NamedTuple):
    """Where one call stood."""

    function: Function
    statement: plan.Statement
    call: Call | None

    def has_ended(self) -> bool:
        """By the time that its task has been suspended and resumed."""
        return not self.function.can_suspend or (self.call is not None and self.call.frame is None)


def _way_to(access: Stamp | Access) -> list[_Stop]:
    function, planned = access.site.function, access.site.plan
    way = [_Stop(function, planned.statement, access.call if function.can_suspend else None)]
    for link in links(access.callers):
        if link.source is not None and (point := link.source.point) is not None:
            way.append(_Stop(link.source.function, point.statement, link.call))
    return way


def _are_on_one_path(one: _Stop, other: _Stop) -> bool:
    """A decorator makes each call from one statement, and a dispatcher from branches that exclude each other."""
    upper, lower = sorted((one.statement[0], other.statement[0]))
    are_alternatives = any(first <= upper <= last < lower <= until for first, last, until in one.function.plan.skips)
    return one.statement != other.statement and not are_alternatives


def _other(stamp: Stamp, other: Access, then: Access) -> Other:
    has_grown_or_shrunk = is_found_by_its_iterator(stamp) and stamp.seen != then.size
    is_a_neighbours = stamp.role is Role.STORE and _owner_in(other.site) != _owner_in(stamp.site)
    tidies_up = other.expected_by is not None and other.site is not then.site
    return Other(
        other.op,
        other.token,
        is_cumulative=other.is_cumulative,
        adds=bool(other.site.plan.flags & plan.ADDS),
        is_keyed=other.key is not None,
        has_key_of_then=other.key == then.key,
        moves_items=other.moves_items,
        is_further_on=other.start > (then.key if type(then.key) is int else then.start),
        changed_size=other.before is UNKNOWN and (other.size != then.size or has_grown_or_shrunk),
        has_failed=_has_failed(stamp, other, then),
        is_twin=other.site.function is stamp.site.function and other.actor.is_task and not is_a_neighbours,
        has_another_caller=stamp.role is Role.STORE and _user_of(other) is not _user_of(stamp) and _is_left(stamp),
        is_on_thread=other.actor.is_worker or other.actor.thread != stamp.actor.thread,
        is_at_site_of_then=other.site is then.site,
        is_constant=bool(other.site.plan.flags & plan.CONSTANT),
        always_tidies_up=tidies_up and agree(other.token, then.token) and _is_unguarded(other),
        is_reported=other.is_reported,
        is_message=stamp.is_handed or other.actor.descends_from(stamp.actor, stamp.tick),
        is_awaited=other.actor.number == stamp.pause.awaited,
        is_expected=stamp.actor.task_address in (other.expected_by or ()),
        may_be_own_work=then.actor is not stamp.actor and then.actor.is_worker and _may_work_for(other.actor, stamp),
    )


def _is_unguarded(other: Access) -> bool:
    return not any(call.guards for call in influences_on(other, None).values())


def _has_failed(stamp: Stamp, other: Access, then: Access) -> bool:
    """Only the program's own `==` could have told beforehand. With no later write, the size does."""
    is_a_removal = other.op is Op.REMOVE and other.site.name == "remove" and not other.stands_for_a_change
    return is_a_removal and stamp.location.last is other and other.size == then.size >= 0


def _may_work_for(actor: Actor, stamp: Stamp) -> bool:
    """A job may start threads, loops and callbacks of its own, and nothing says whose those are."""
    return actor.descends_from(stamp.actor, stamp.tick) or not (actor.is_task or actor.parent)


def _owner_in(site: Site) -> list[str]:
    """As the source spells it. `node.next` and `last.next` are one location to two tasks, in two roles."""
    return site.plan.text.partition("[")[0].split(".")[-2:]
