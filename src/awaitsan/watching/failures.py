"""An error is leaving watched code. Finds out whether it rests on another actor's write."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType

from awaitsan.analysis.vocabulary import ADDERS, MUTATORS
from awaitsan.backends import tasks
from awaitsan.finding import Harm, Kind
from awaitsan.plan import DELETES, EMPTIES, SitePlan, state_name
from awaitsan.rules import failed_use
from awaitsan.rules.case import REMOVALS, UNKNOWN, Op, Role, agree
from awaitsan.rules.failed_use import FailedUse, Failure
from awaitsan.watching.calls import Calls
from awaitsan.watching.locations import Locations
from awaitsan.watching.race import Race, links
from awaitsan.watching.records import Access, Actor, Link, Stamp
from awaitsan.watching.sites import Function, Site, function_in
from awaitsan.watching.tracebacks import Place, describe_error, guards_of, parts_of_error, site_at, site_in

_OF_NO_ITEM = Failure.MISSING, Failure.EMPTY
_names_a_test_file = re.compile(r"(?:[\\/]test[^\\/]*|_test)\.py$").search


class Failures:
    def __init__(
        self,
        calls: Calls,
        locations: Locations,
        report: Callable[[Race], None],
        has_finding: Callable[[Site, list[Function]], bool],
    ) -> None:
        self._calls, self._locations, self._report, self._has_finding = calls, locations, report, has_finding
        self._judged = 0, 0  # the task and the step of the latest error that was reported or counted
        self.functions: Mapping[str, list[Function]] = {}  # by the path of their module

    def judge(self, actor: Actor, catcher: FrameType | None, error: BaseException) -> None:
        """`catcher` is the frame that the error has reached."""
        for part in parts_of_error(error):
            self._judge(actor, catcher, part)

    def _judge(self, actor: Actor, catcher: FrameType | None, error: BaseException) -> None:
        described = describe_error(error, catcher, actor)
        if described is None:
            return
        facts, places = described
        if not actor.is_task and places[-1].function.is_async:
            return  # a task's error, on its way through a scheduler or a callback
        for read in sorted((actor.heard or {}).values(), key=lambda read: -read.tick):
            began = _began(read, facts.failure is Failure.SETTLED or catcher is None)
            for write in _suspects(read, error):
                case = self._case(facts, read, write, began, places)
                if failed_use.excuse(case) is None:
                    read.heard, actor.heard = write, None  # the error has more frames to leave
                    self._judged = actor.number, actor.step
                    self._found(read, case, places, type(error).__name__)
                    return
        self._note_unexplained(actor, facts)

    def _note_unexplained(self, actor: Actor, facts: FailedUse) -> None:
        """Most writes that are dropped never matter. One may have, if a call that was under way then has failed."""
        may_be_a_race = failed_use.excuse(facts._replace(op=Op.REMOVE)) is None
        if may_be_a_race and facts.failure in (Failure.MISSING, Failure.NONE, Failure.SETTLED) and actor.is_task:
            lost = self._locations.lost_outcome if facts.failure is Failure.SETTLED else self._locations.lost_cause
            if lost > _call_began(actor) and self._judged != (actor.number, actor.step):
                self._judged = actor.number, actor.step
                self._locations.forgotten += 1

    def foresee(self, settling: Access) -> None:
        """The loop is asked to give an outcome to a future that has one."""
        first = Stamp(settling.site, settling.actor, Role.BEGINNING, settling.callers, settling.tick)
        race = Race(Kind.FAILED_USE, first, settling.heard, settling, Harm.ERROR, asyncio.InvalidStateError.__name__)
        self._report(race._replace(cure="future-soon", subject=settling))

    def _case(self, facts: FailedUse, read: Access, write: Access | None, began: int, places: list[Place]) -> FailedUse:
        actor, reached = read.actor, self._calls.reached_by(read)
        rests_on_it = any(
            reached.get(source) == id(place.frame) and source.function is place.function and source.bit & place.operands
            for place in places
            for source in reached
        )
        is_here = read.frame == id(places[-1].frame) and read.site.plan.statement == places[-1].statement
        rests_on_it |= is_here and not (read.site.source.bit and places[-1].is_a_lookup)
        is_on_the_stack = actor.is_task or any(id(place.frame) in reached.values() for place in places)
        is_current = is_on_the_stack and (read.tick > began if began else read.step == actor.step)
        if write is None:  # a future that unwatched code has cancelled, at a time that is not known
            return facts._replace(rests_on_it=rests_on_it and is_current and facts.failure is Failure.SETTLED)
        is_trusted = rests_on_it or any(source.is_branched for source in reached)
        is_not_filled_yet = rests_on_it and facts.failure in _OF_NO_ITEM and _is_to_be_filled(write)
        is_half_done = is_current and (
            is_not_filled_yet or (is_trusted and self._is_half_done(read, write, places[-1]))
        )
        return facts._replace(
            rests_on_it=rests_on_it and is_current and not agree(write.before, write.token),
            seen=read.before,
            op=Op.REPLACE if _was_replaced_meanwhile(read, write, places) else write.op,
            is_during_call=write.tick > began,
            is_by_awaited_child=_is_by_awaited_child(read, write),
            is_half_done=is_half_done,
            is_on_an_outcome=facts.failure is Failure.ASSERTION and self._is_on_an_outcome(read, write, places),
        )

    def _is_on_an_outcome(self, read: Access, write: Access, places: list[Place]) -> bool:
        """Whether it is the first look at that state, by a test or by the call that started the writer."""
        call = self._calls.running_in(places[-1].frame)
        name, path = places[-1].function.plan.qualname.rpartition(".")[2], places[-1].function.module.path
        is_of_a_test = name.startswith("test") and _names_a_test_file(path) is not None
        has_started_it = call is not None and write.actor.descends_from(read.actor, call.began)
        return (is_of_a_test or has_started_it) and _earlier_access(read, places) is None

    def _is_half_done(self, read: Access, write: Access, failing: Place) -> bool:
        """Whether the writer is still suspended in that call, which has yet to write what the statement reads."""
        writing = write.running_frame()
        frames = [] if writing is None else tasks.suspended_frames(tasks.coroutine_of(write.actor.real_task()))
        if writing not in frames:
            return False
        frames = frames[frames.index(writing) :]
        # Each function with the line that it has come to. Only a removal can be half of a removal.
        writers = dict.fromkeys(self._named_by([frame.f_code for frame in frames], failing.function), 1)
        writers |= {function: frame.f_lineno or 0 for frame in frames if (function := function_in(frame.f_code))}
        its_own = {write.site.state_name, read.site.state_name}
        if write.leaves_nothing():
            guards = guards_of(failing)
            flags = {state_name(site.text) for site in failing.function.plan.sites if site.bit & guards}
            if flags & (_still_written_by(writers) - its_own):
                return True  # the flag that says it is there has yet to go too
            writers = dict.fromkeys(writers, 0)
        to_write = _still_written_by(writers) - its_own
        # The flag and the value may be two items of one container.
        to_store = {
            _item_in(site)
            for function, line in writers.items()
            for site in function.plan.sites
            if not site.bit and function.plan.writes.get(state_name(site.text), line) >= line
        }
        to_store -= {None, _item_in(write.site.plan), _item_in(read.site.plan)}
        operands = (site for site in failing.function.plan.sites if site.bit & failing.operands)
        return any(state_name(site.text) in to_write or _item_in(site) in to_store for site in operands)

    def _named_by(self, codes: list[CodeType], failing: Function) -> Iterator[Function]:
        """The methods of the failing class that this code may call, from any module."""
        owner, names = failing.plan.qualname.rpartition(".")[0], {name for code in codes for name in code.co_names}
        for function in self.functions.get(failing.module.path, ()):
            if not function.is_prepared:
                function.prepare()
            its_owner, _, name = function.plan.qualname.rpartition(".")
            if its_owner == owner and name in names:
                yield function

    def _found(self, read: Access, case: FailedUse, places: list[Place], error: str) -> None:
        place, actor = places[-1], read.actor
        is_here = read.frame == id(place.frame) and read.site.plan.statement == place.statement
        then = read if is_here else Access(site_at(place, read.site.plan.text), actor, Op.USE, UNKNOWN, UNKNOWN, 0)
        if not is_here:
            then.owner = read.owner
            for outer in places[:-1]:
                link = Link(outer.frame.f_code, 0, id(outer.frame), None)
                link.line, link.outer, then.callers = outer.line, then.callers, link
        callers = [link.function for link in links(read.callers) if link.function is not None]
        stack = [read.site.function, *callers, *[place.function for place in places]]
        if self._has_finding(then.site, stack) or self._has_finding(read.site, stack):
            return
        is_before = not is_here and read.origin is None
        if not is_here:
            first = Stamp(read.site, actor, Role.READ, read.callers, read.tick)
            first.seen = read.before
        elif read.origin is not None:
            is_before = read.heard is not None and read.heard.tick < read.origin.tick
            first = Stamp(read.origin.site, actor, Role.BEGINNING, read.origin.callers, read.origin.tick)
        elif (earlier := _earlier_access(read, places)) is not None:
            is_before = self._began_after(read.heard, places, earlier.function)
            first = Stamp(earlier, actor, Role.STORE if _is_a_write(earlier.plan) else Role.READ, None, 0)
        else:
            is_before = self._began_after(read.heard, places, places[0].function)
            line = places[0].frame.f_code.co_firstlineno
            start = places[0]._replace(line=line, statement=(line, line, 0, 0))  # a fingerprint has no text of it
            first = Stamp(site_at(start, ""), actor, Role.BEGINNING, None, 0)
        cure = _cure(case, read, is_before, error)
        self._report(Race(Kind.FAILED_USE, first, read.heard, then, Harm.ERROR, error, cure=cure, subject=read))

    def _began_after(self, write: Access | None, places: list[Place], function: Function) -> bool:
        """Whether the write came while the task was still further up its stack."""
        call = self._calls.running_in(next(place.frame for place in places if place.function is function))
        return write is not None and (not write.actor.is_worker if call is None else call.began > write.tick)


def _cure(case: FailedUse, read: Access, is_before: bool, error: str) -> str:
    write, is_registered = read.heard, read.origin is not None
    is_changed_before = is_before and write is not None
    if case.failure is Failure.SETTLED:
        return "future-before" if is_changed_before else "future"
    if case.is_half_done:
        is_emptied = write is not None and write.token is None and write.before is not None
        return "half-undone" if case.op in REMOVALS or is_emptied else "half-done"
    if is_changed_before:
        return "changed-before"
    if _has_waited_once(read.site):
        return "wait-again"
    if is_registered:
        return "callback"
    if case.failure is Failure.ASSERTION:
        return "assertion"
    if case.is_emptied or error == "ValueError":
        return "emptied" if case.is_emptied else "member"
    return "no-lock" if write is not None and write.actor.name == tasks.CALLBACK else ""


def _has_waited_once(use: Site) -> bool:
    """For the state that it now fails on, as in `if not items: await ready.wait()`."""
    tests = (site for site in use.function.plan.sites if site.bit & use.plan.waits & ~use.function.plan.polled)
    return any(state_name(test.text) == use.state_name for test in tests)


def _still_written_by(writers: dict[Function, int]) -> set[str]:
    return {name for function, line in writers.items() for name, last in function.plan.writes.items() if last >= line}


def _earlier_access(read: Access, places: list[Place]) -> Site | None:
    """Of the same state, where the source shows that a failing call must have made one before it got here."""
    for place in reversed(places):
        planned, guards = place.function.plan, guards_of(place)
        for site in reversed(planned.sites):
            is_certain = site.statement[1] < place.statement[0] and not site.guards & ~guards
            may_be_cut_short = any(first < site.line <= last for first, last, *_ in planned.handlers)
            if is_certain and not may_be_cut_short and site.text == read.site.plan.text:
                return site_in(place, site)
    return None


def _is_a_write(site: SitePlan) -> bool:
    """Any other site that is no source stands for the call of a method."""
    return not site.bit and (site.label in MUTATORS or not site.label or site.label.endswith(state_name(site.text)))


def _was_replaced_meanwhile(read: Access, write: Access, places: list[Place]) -> bool:
    """Whether the task fails on an item of another container than the one that it had checked or filled there."""
    if write.op is not Op.SET or type(write.token) is not complex:
        return False
    planned = read.site.plan
    of_it = [
        (site, place)
        for place in places
        for site in place.function.plan.sites
        if site.text.partition("[")[0] == planned.text
    ]
    has_filled = any(site.statement < place.statement and _adds(site, planned.text) for site, place in of_it)
    is_used = any(
        place is places[-1] and site.statement == place.statement and site != planned for site, place in of_it
    )
    return is_used and (read.is_overtaken or has_filled)


def _is_to_be_filled(write: Access) -> bool:
    """Whether it left a container empty, in a call that is suspended before it adds to that."""
    function, planned, frame = write.site.function, write.site.plan, write.running_frame()
    if frame is None or not function.can_suspend or not (write.op is Op.CLEAR or planned.flags & EMPTIES):
        return False
    line, _, column, _ = function.points.position(frame.f_code, frame.f_lasti)
    to_come = (
        site for site in function.plan.sites if (site.statement[1], site.statement[3] or 0) > (line, column or 0)
    )
    return any(site.text.partition("[")[0] == planned.text and _adds(site, planned.text) for site in to_come)


def _item_in(site: SitePlan) -> tuple[str, str] | None:
    """The name of its container and its key, as the source spells them."""
    key = site.text.partition("[")[2]
    return (state_name(site.text), key) if key else None


def _adds(site: SitePlan, container: str) -> bool:
    return site.label in ADDERS or not (site.text == container or site.bit or site.flags & DELETES)


def _suspects(read: Access, error: BaseException) -> list[Access | None]:
    if read.heard is None:
        is_own_timeout = issubclass(type(error.__context__), (TimeoutError, asyncio.CancelledError))
        return [] if is_own_timeout else [None]
    writes = dict.fromkeys([read.heard, read.heard.first_of_its_run()])
    return [write for write in writes if write.actor is not read.actor]


def _began(read: Access, is_grave: bool) -> int:
    """When the task's outermost watched call began, or the callback was registered.

    A protocol's method has been waiting since some time before, and a thread registers work that it began before. If
    the error is grave, any earlier write may be to blame then.
    """
    if not read.actor.is_task:
        if is_grave and read.actor.name == tasks.CALLBACK and (read.origin is None or read.origin.actor.is_worker):
            return 0
        return read.step if read.origin is None else read.origin.tick
    return read.step if read.actor.call is None else _call_began(read.actor)


def _call_began(task: Actor) -> int:
    call = task.outermost_call()
    return task.step if call is None else call.began


def _is_by_awaited_child(read: Access, write: Access) -> bool:
    """A child that has ended may have been joined unseen. But it is a rival of any call that began while it ran."""
    child, actor = write.actor, read.actor
    if not child.descends_from(actor, 0) or not (child.is_worker or tasks.has_finished(child.real_task())):
        return False
    call = read.call or actor.innermost_call()
    while call is not None and call.began > write.tick:
        call = call.outer
    is_its_heir = actor.is_task and child.heir is actor.task
    may_be_joined = is_its_heir or child.is_worker or not child.has_stored  # which `heir` depends on
    return may_be_joined or call is None or child.descends_from(actor, call.began)
