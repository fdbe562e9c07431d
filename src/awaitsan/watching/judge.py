"""A task has come back to a location that another actor wrote meanwhile. Asks the rules about each case."""

import sys
from collections.abc import Callable
from types import FrameType

from awaitsan import plan
from awaitsan.backends import tasks
from awaitsan.finding import Harm, Kind
from awaitsan.rules import RULES, check_then_act, clobbered_write, loser, verdict
from awaitsan.rules.advice import Scene, cure_for, harm_of
from awaitsan.rules.case import (
    Case,
    Extent,
    Role,
    differ,
    is_scalar,
)
from awaitsan.watching.calls import Calls
from awaitsan.watching.encounter import Encounter, is_found_by_its_iterator
from awaitsan.watching.influence import (
    flow_between,
    influences_on,
    was_at_a_block,
)
from awaitsan.watching.locations import SETTLED, Locations
from awaitsan.watching.losers import act_to_come, as_a_winner, failed_checks
from awaitsan.watching.race import Race, links
from awaitsan.watching.records import Access, Actor, Box, Call, Stamp
from awaitsan.watching.signals import vain_wait
from awaitsan.watching.sites import Function, Site
from awaitsan.watching.tracebacks import traceback_of
from awaitsan.watching.values import owner_label


class Judge:
    def __init__(self, calls: Calls, locations: Locations, report: Callable[[Race], None]) -> None:
        self._calls, self._locations, self.report = calls, locations, report
        # Each act, with the function that held its window. By name, or each reload would add to it.
        self._blamed: set[tuple[str, plan.Statement, str]] = set()

    def has_finding(self, act: Site, stack: list[Function]) -> bool:
        """A helper's statement may have one for another of its callers, which says nothing of this one."""
        path = act.function.module.path
        return any((path, act.plan.statement, holder.plan.qualname) in self._blamed for holder in stack)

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
                    subject = _subject(first, other, then)
                    cure = cure_for(kind, case, _scene(first, other, then))
                    self._found(Race(kind, first, other, then, harm_of(kind, case), cure=cure, subject=subject))
                    for stamp in (*stamps, *replaced):
                        if stamp.role is not Role.ITERATION:
                            stamp.close()
                    return True
        if then.heard is None and any(_may_have_lost_the_key(first, case) for first, _, case in cases):
            self._locations.forgotten += 1
        return False

    def settle_inside(self, then: Access, stamps: list[Stamp], epoch: int) -> None:
        """These are on the state of an object that the task now deletes from its table."""
        for stamp in sorted(stamps, key=lambda stamp: -stamp.tick):
            if stamp.is_stale and stamp.tick > epoch and (others := _others(stamp, then)):
                case = Encounter(stamp, then, influences_on(then, then.actor.waiter), True).case(others[0])
                flow = case.flow._replace(expects_more=stamp.pause.is_joining or _is_read_later(stamp))
                if check_then_act.excuse_for_an_owner(case._replace(flow=flow)) is None:
                    self._found(Race(Kind.CHECK_THEN_ACT, stamp, others[0], then, cure="in-use"))
                    stamp.close()
                    return

    def note_wait(self, actor: Actor, frame: FrameType, error: BaseException, epoch: int) -> None:
        """To wait in vain for what the task stored is to use it."""
        if (wait := vain_wait(actor, frame, error)) is not None:
            stamp, then = wait
            actor.replaced, then.frame = None, id(frame)
            then.callers = self._calls.stack_from(frame.f_back, True, actor)
            settled = self._locations.at(actor.task_address, SETTLED)
            ending = None if settled is None else settled.last
            others = _others(stamp, then) if stamp.tick > epoch else []
            is_taken_over = ending is not None and any(other.actor is ending.actor for other in others)
            for other in reversed(others):
                if clobbered_write.excuse_for_a_wait(Encounter(stamp, then, {}).case(other), is_taken_over) is None:
                    then.owner = other.owner
                    actor.in_vain = Race(Kind.CLOBBERED_WRITE, stamp, other, then, cure="never-woken")
                    return

    def note_clean_up(self, access: Access, stamps: list[Stamp], epoch: int) -> None:
        """An access that is no race by itself, and ends these windows. It may stand in a `finally` after the wait."""
        if access.site.plan.flags & plan.COMPARED:
            return  # it expects that another may have taken its place, as a debouncer does
        if (error := sys.exception()) is not None and (entry := traceback_of(error)) is not None:
            self.note_wait(access.actor, entry.tb_frame, error, epoch)
        self.settle_wait(access.actor, stamps, 0)

    def settle_wait(self, actor: Actor, stamps: list[Stamp], ending_frame: int) -> None:
        """Once the task has come back to what it stored, or the call that waited ends."""
        race = actor.in_vain
        if isinstance(race, Race) and race.first and (race.first in stamps or race.then.frame == ending_frame):
            actor.in_vain = None
            if race.first.is_open:
                self._found(race)
                race.first.close()

    def settle_failure(self, call: Call, frame: FrameType, error: BaseException, epoch: int) -> None:
        """It has the fingerprint that the race would have had if the work had not failed."""
        for stamp, holder in failed_checks(call, frame, error):
            last = stamp.location.last
            if last is None or stamp.tick <= epoch or last.actor is stamp.actor:
                continue
            if loser.excuse(as_a_winner(last, stamp), issubclass(type(error), TimeoutError)) is None:
                then = act_to_come(self._calls, stamp, last, frame, holder.line)
                if kind := verdict(Encounter(stamp, then, {id(frame): holder}).case(last)):
                    self._found(Race(kind, stamp, last, then, Harm.ERROR, owner_label(error), cure="loser"))
                    return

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
        act, callers = race.then.site, [link.function for link in links(race.then.callers)]
        holder = race.first.source.function if race.first and race.first.source.function in callers else act.function
        self._blamed.add((act.function.module.path, act.plan.statement, holder.plan.qualname))
        race.then.is_reported = True
        self.report(race)


def _others(stamp: Stamp, then: Access) -> list[Access]:
    """The writes in its window, the latest first. But a removal does a loop the most harm."""
    writes = [write for sort in list((stamp.location.writes or {}).values()) for write in sort]
    if then.heard is not None and stamp.location.extent is not Extent.ITEM:
        writes.append(then.heard)  # the last to the same key, which may have been followed by many to others
    writes = [write for write in writes if write.tick > stamp.tick]
    if stamp.location.extent is Extent.ITEM:
        # A write that names no key is to blame only for a change that no other write explains.
        has_changed = then.key == stamp.location.key and differ(stamp.token, then.before)
        writes = [write for write in writes if not write.is_unnamed] or (writes if has_changed else [])
    others = [write for write in writes if write.actor is not stamp.actor and write.actor is not then.actor]
    return sorted(others, key=lambda write: (stamp.role is Role.ITERATION and not write.is_removal(), -write.tick))


def _scene(first: Stamp, other: Access, then: Access) -> Scene:
    turn, holder = then.actor.turn, first.source.function
    while turn is not None and not turn.is_in_force():
        turn = turn.outer
    locked_at = None if turn is None else turn.asked.tick
    return Scene(
        has_only_queued=was_at_a_block(first, first.source),
        is_under_a_later_lock=locked_at is not None and locked_at > first.tick,
        is_under_a_lock=locked_at is not None and locked_at <= first.tick,
        is_first_under_a_check=bool(first.site.plan.guards),
        is_by_a_callback=other.actor.name == tasks.CALLBACK,
        is_by_the_same_code=holder in (other.site.function, *(link.function for link in links(other.callers))),
        tests_a_limit=any(site.flags & plan.RANKED and site.flags & plan.SHAPE for site in holder.plan.sites),
    )


def _may_have_lost_the_key(first: Stamp, case: Case) -> bool:
    """Whether a write to this key would be a finding, and the key of one in the window is not remembered."""
    if not isinstance(first.location, Box) or first.location.write_lost_at < first.tick or not case.then.is_keyed:
        return False
    return verdict(case._replace(other=case.other._replace(has_key_of_then=True))) is not None


def _is_read_later(stamp: Stamp) -> bool:
    test, name = (stamp.source.point or stamp.site.plan).statement, stamp.site.plan.text.rpartition(".")[2]
    later = (site for site in stamp.source.function.plan.sites if site.bit and site.statement > test)
    return any(site.text.rpartition(".")[2].partition("[")[0] == name for site in later)


def _subject(first: Stamp, other: Access, then: Access) -> Access | None:
    """What names the state better than a loop that may walk several containers, or an `update` of several keys."""
    if first.role is Role.ITERATION:
        return other if first.site.name == "zip" or is_found_by_its_iterator(first) else None
    return then if first.role is Role.STORE and first.site.name == "update" and "[" in then.site.plan.text else None
