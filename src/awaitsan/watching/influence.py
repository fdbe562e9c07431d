"""Works out how an earlier read bears on an access, across the calls on its stack.

Calls carry no probes. The stack says where each caller stands, and the plan says what that caller passed.
"""

import asyncio
from functools import lru_cache, reduce
from itertools import takewhile
from operator import or_
from typing import NamedTuple

from awaitsan import plan
from awaitsan.backends.positions import line_at
from awaitsan.plan import FunctionPlan, Point, Sources, Statement
from awaitsan.rules.case import Extent, Flow, Op, agree
from awaitsan.watching.race import links
from awaitsan.watching.records import NO_CODE, Access, Actor, Link, Stamp
from awaitsan.watching.sites import Function, Site, Source


class Influence(NamedTuple):
    """The sources of one call that bear on an access in it, or below it."""

    function: Function
    data: Sources
    guards: Sources
    waits: Sources
    busy: Sources  # the guards whose branch does more than wait and store a constant
    statement: Statement | None = None  # at which it stands
    passed: Sources = 0  # to the call below
    shown: Sources = 0  # those of them that went on from there to some call that is not on this stack

    @property
    def line(self) -> int:
        return self.statement[0] if self.statement else 0


Influences = dict[int, Influence]  # by the address of the frame
# Stands between a task and the call that started it, which was given a coroutine and not that one's arguments.
SPAWN = Link(NO_CODE, 0, 0, None)
_WAIT_FOR = getattr(asyncio.wait_for, "__code__", None)


def influences_on(access: Access, waiter: Link | None, ignored: Sources = 0) -> Influences:
    """For the access's own task, and a parent that is waiting for it."""
    function, planned = access.site.function, access.site.plan
    data, busy = planned.data & ~ignored, function.plan.busy
    inner = Influence(function, data, planned.guards, planned.waits, busy, planned.statement)
    callers = links(access.callers)
    found = influences_above(access.frame, inner, [*callers, *links(waiter)])
    if waiter is not None:  # the parent may have given the child its arguments elsewhere than where it waits
        created = links(access.actor.created)
        for frame, start in influences_above(access.frame, inner, [*callers, SPAWN, *created]).items():
            if (now := found.get(frame)) is not None and now.function is start.function:
                found[frame] = now._replace(data=now.data | start.data, guards=now.guards | start.guards)
    return found


def influences_above(frame: int, callee: Influence, callers: list[Link]) -> Influences:
    frames = [frame, *[link.frame for link in callers if link.function is not None]]
    stops = tuple([None if _only_runs_it(link) else (link.function, link.source) for link in callers])
    return dict(zip(frames, _along(callee, stops), strict=True))


def _only_runs_it(link: Link) -> bool:
    """From 3.12, `wait_for` needs no task for that."""
    return link is SPAWN or (link.code is _WAIT_FOR and link.function is None)


@lru_cache(1024)  # a harmless protocol conflicts all the time, under the same callers
def _along(callee: Influence, callers: tuple[tuple[Function | None, Source | None] | None, ...]) -> list[Influence]:
    found = [callee]
    closures = [callee] if callee.function.plan.parameters[-1].startswith("^") else []
    is_direct, is_spawned, is_wrapped = True, False, False
    for stop in callers:
        function, source = stop or (None, None)
        point = source and source.point
        if function is None:
            is_direct, is_spawned = False, is_spawned or stop is None
            is_wrapped = is_wrapped or not is_spawned
            continue
        data = tested = guards = waits = passed = shown = 0
        busy = function.plan.busy
        if point:
            makers = _makers_of(callee.function.plan, function.plan, point)
            is_direct = not is_wrapped if makers else is_direct
            for call in makers or [point]:
                data |= _passed_as(callee.data, callee.function.plan, call, is_direct)
                tested |= _passed_as(callee.guards, callee.function.plan, call, is_direct)
                busy |= _passed_as(callee.guards & callee.busy, callee.function.plan, call, is_direct)
                shown |= _passed_as(_shown_by(callee), callee.function.plan, call, is_direct)
            passed, guards, waits = point.given, point.guards, point.waits
            if not callee.function.plan.is_method and _uses_captured(callee):
                data |= 0 if _defines(function.plan, callee.function.plan) else point.receiver or 0
        for closure in closures:
            data |= _captured_as(closure.data, closure.function.plan, function.plan)
            tested |= _captured_as(closure.guards, closure.function.plan, function.plan)
            busy |= _captured_as(closure.guards & closure.busy, closure.function.plan, function.plan)
        guards |= tested & _odd_bits(tested)
        callee = Influence(function, data, guards, waits, busy, point.statement if point else None, passed, shown)
        found.append(callee)
        if function.plan.parameters[-1].startswith("^"):
            closures.append(callee)
        is_direct, is_spawned, is_wrapped = True, False, False
    return found


def _makers_of(coroutine: FunctionPlan, caller: FunctionPlan, point: Point) -> list[Point]:
    """The calls that gave it its arguments, if the one at this point only runs it, as `gather` does."""
    every, unawaited = caller.calls.get(coroutine.qualname.rpartition(".")[2], (0, 0))
    makers = unawaited & point.given if coroutine.is_async and not every & point.bit else 0
    return [call for call in caller.points if call.bit & makers] if makers else []


def _shown_by(call: Influence) -> Sources:
    """To others than the calls on the stack: by those below it, in its own earlier statements, or as a loan."""
    planned, (line, _, column, _) = call.function.plan, call.statement or (0, 0, 0, 0)
    earlier = (point.given for point in planned.points if point.span[:2] < (line, column))
    return reduce(or_, earlier, call.shown | planned.lent)


def _odd_bits(like: Sources) -> Sources:
    return int("10" * (like.bit_length() // 2 + 1), 2)


def _defines(outer: FunctionPlan, inner: FunctionPlan) -> bool:
    return inner.qualname.startswith(f"{outer.qualname}.<locals>.")


def _uses_captured(closure: Influence) -> bool:
    names = enumerate(closure.function.plan.parameters)
    return any(name.startswith("^") and name != "^self" and closure.data >> 2 * index & 3 for index, name in names)


def _captured_as(sources: Sources, inner: FunctionPlan, outer: FunctionPlan) -> Sources:
    """The enclosing function's sources behind those of its variables that are among `sources`."""
    found = 0
    if _defines(outer, inner):
        for index, name in enumerate(inner.parameters):
            if name.startswith("^") and sources >> 2 * index & 3:
                found |= outer.captured.get(name[1:], 0)
    return found


def _passed_as(sources: Sources, callee: FunctionPlan, point: Point, is_direct: bool) -> Sources:
    """The caller's sources behind those parameters of the callee that are among `sources`."""
    parameters = callee.parameters
    if not sources & (1 << 2 * len(parameters)) - 1:
        return 0
    positional, keywords = list(point.arguments), dict(point.keywords)
    starred = next(index for index, name in enumerate(parameters) if name.startswith("*"))
    has_receiver = callee.is_method and (not point.through_class or parameters[0] in ("cls", "mcs"))
    fills_each_place = is_direct and parameters[starred] == "*" and len(positional) == starred
    if fills_each_place and positional[:1] == [plan.FIRST_PARAMETER]:
        has_receiver = False  # there is no room for one, as in `handlers[kind](self, message)`
    if point.receiver is None and "." not in callee.qualname:
        has_receiver = False  # a function of a module, whose first parameter is only named like a method's
    if has_receiver:
        positional.insert(0, point.receiver or 0)
    passed = 0
    for index, name in enumerate(parameters):
        if not sources >> 2 * index & 3 or name.startswith("^"):
            continue
        if name in ("args", "kwargs") and "instance" in parameters:  # wrapt packs them in C, where no frame shows
            passed |= point.given
        elif name.startswith("*") or (not is_direct and (index or not has_receiver)):
            # Something unwatched stands between, and may have moved the arguments around.
            for item in (*(positional[starred:] if is_direct else point.arguments), *keywords.values()):
                passed |= item
        elif name in keywords:
            passed |= keywords[name]
        elif index < min(starred, len(positional)):
            passed |= positional[index]
        else:
            passed |= keywords.get("**", 0)
    return passed


def stores_what_it_read(store: Stamp) -> bool:
    """Whether a setter was given a value that its caller computed from the same state."""
    site = store.site
    found = influences_above(store.frame, Influence(site.function, site.plan.data, 0, 0, 0), [*links(store.callers)])
    reads = (read for item in found.values() for read in item.function.plan.sites if read.bit & item.data)
    return any(
        plan.state_name(read.text) == site.state_name and read.label == site.name
        for read in reads
        if read.label and read.statement != site.plan.statement  # there, it is the value that the task also keeps
    )


def influence_at(source: Source, frame: int, influences: Influences) -> Influence | None:
    influence = influences.get(frame)
    return influence if influence is not None and influence.function is source.function else None


def flow_between(stamp: Stamp, then: Access, influences: Influences) -> tuple[Flow, int]:
    """Also the tick of the latest other read that feeds the write."""
    derived = governed = waited = awaited = handed = lent = is_idle = queued = follows = is_direct = False
    polled = stamp.site.source.is_polled
    was_under_way = _was_under_way(then.actor, stamp)
    for source, frame in ((stamp.source, stamp.frame), *(stamp.copies() or {}).items()):
        influence = influence_at(source, frame, influences)
        if influence is not None and not (source is stamp.source and _is_in_a_later_round(stamp, influence)):
            planned, bit = source.function.plan, source.bit
            # A job's arguments cannot be told apart, so its container would pass for the value.
            is_only_given = then.actor.is_worker and _went_only_to_be_changed(stamp, then, influence, bit)
            derived |= bool(influence.data & bit) and not stamp.is_dropped and not is_only_given
            is_direct |= derived and bool(influence.data & bit & _odd_bits(bit))
            if stamp.is_in_a_task:
                continue
            governed |= bool(influence.guards & bit) and not stamp.is_distant and not was_under_way
            is_idle |= bool(influence.guards & bit) and not influence.busy & bit
            if (planned.handed | planned.lent) & bit and not _went_only_to_be_changed(stamp, then, influence, bit):
                handed |= bool(planned.handed & bit)
                lent |= bool(planned.lent & bit)
            queued |= bool(influence.passed & bit) and _has_queued(stamp, source, then)
            polled |= source.is_polled
            follows |= _follows_from_its_loop(influence, bit, influences)
            waited |= bool(influence.waits & bit) and _did_wait(stamp, source)
            awaited |= bool(planned.awaited & bit)
    reread_at = 0
    for source, (frame, tick) in (stamp.rereads or {}).items():
        if (influence := influence_at(source, frame, influences)) is not None and influence.data & source.bit:
            reread_at = max(reread_at, tick)
    cuts = bool(then.site.plan.flags & plan.CUTS) and stamp.source.is_measured
    cuts &= then.site.function is stamp.source.function and not stamp.is_dropped
    has_suspended = stamp.actor is not then.actor or (stamp.step != then.step and stamp.actor.is_task)
    reserved = governed and _has_reserved(stamp, influences)
    is_its_holder = then.site.function is stamp.source.function and then.frame == stamp.frame and not stamp.is_dropped
    locates = is_its_holder and bool(then.site.plan.position & stamp.source.bit)
    flow = Flow(has_suspended, derived, governed, waited, awaited, handed, polled, follows, reserved, cuts, locates)
    is_restored = then.op is Op.SET and stamp.location.extent is Extent.ITEM and stamp.pause.is_acquiring
    is_restored = is_restored and (agree(stamp.seen, then.before) or (then.before is None and _is_compared(stamp.site)))
    is_restored = is_restored or (_has_just_started(stamp, then) and agree(stamp.seen, then.before))
    is_measured_again = stamp.site.is_passed_on and bool(stamp.rereads)  # any other look would have renewed it
    has_only_waited = governed and is_its_holder and _comes_before_the_work(then.site, stamp.source)
    was_sent = governed and bool(then.site.plan.flags & plan.SAVED) and _was_sent(stamp)
    flow = flow._replace(was_sent=was_sent, has_only_waited=has_only_waited, is_idle=is_idle, queued=queued, lent=lent)
    flow = flow._replace(is_restored=is_restored, is_measured_again=is_measured_again, is_direct=is_direct)
    if governed and agree(then.before, then.token) and _has_begun_its_work(stamp, influences):
        flow = flow._replace(has_begun_its_work=True)
    if governed and is_its_holder and _takes_a_job(then.site, stamp):
        flow = flow._replace(takes_a_job=True)
    return (_with_its_bound(flow, stamp, influences) if governed else flow), reread_at


def _with_its_bound(flow: Flow, check: Stamp, influences: Influences) -> Flow:
    """Where its holder stands shows how the `if` with that amount has ended."""
    holder, bit = influence_at(check.source, check.frame, influences), check.source.bit
    is_the_amount = not check.hops or (check.hops == 1 and check.site.plan.flags & plan.RETURNED_AS_IS)
    if holder is None or not is_the_amount:
        return flow
    for for_true, for_false, (first, last, until) in holder.function.plan.bounds:
        if bit & (for_true | for_false) and first <= holder.line <= until:
            holds_for_more = bool(bit & for_true) == (holder.line <= last)
            return flow._replace(holds_for_more=holds_for_more, holds_for_less=not holds_for_more)
    return flow


def _was_under_way(child: Actor, stamp: Stamp) -> bool:
    """Whether it was started before any of its parent's reads of that location."""
    if not child.descends_from(stamp.actor, 0) or child.descends_from(stamp.actor, stamp.tick):
        return False
    return not any(
        own.actor is stamp.actor and child.descends_from(own.actor, own.tick) for own in stamp.location.stamps()
    )


def _was_sent(stamp: Stamp) -> bool:
    beside = stamp.call.held() if stamp.call is not None else None
    sent = stamp.source.function.plan.handed | stamp.source.function.plan.lent
    return any(own.location is stamp.location and own.is_stale and own.source.bit & sent for own in beside or ())


def _comes_before_the_work(act: Site, test: Source) -> bool:
    if not act.plan.flags & plan.CONSTANT or test.is_used:
        return False
    work = [statement for statement, tests in test.function.plan.work.items() if tests & test.bit]
    return len(work) > 1 and min(work) == act.plan.statement


def _has_begun_its_work(check: Stamp, influences: Influences) -> bool:
    where, holder = check.pause.where, influence_at(check.source, check.frame, influences)
    point = None if where is None or where.source is None else where.source.point
    if where is None or point is None or holder is None or where.function is not holder.function:
        return False
    planned = holder.function.plan
    harmless = {holder.statement, *(site.statement for site in planned.sites if site.flags & plan.CONSTANT)}
    governed = (statement for statement, tests in planned.work.items() if tests & check.source.bit)
    return all(statement <= point.statement or statement in harmless for statement in governed)


def _takes_a_job(mark: Site, check: Stamp) -> bool:
    is_picked = check.hops != 0 and check.source.is_used and not mark.plan.text.startswith("self.")
    work = check.source.function.plan.work.items()
    return is_picked and any(statement > mark.plan.statement and tests & check.source.bit for statement, tests in work)


def _has_just_started(stamp: Stamp, then: Access) -> bool:
    """Whether a child writes the item in its first step, before any work that the check could have been for."""
    call = then.actor.outermost_call() if then.actor is not stamp.actor and then.op is Op.SET else None
    return call is not None and call.began > then.step and stamp.location.extent is Extent.ITEM


def _is_in_a_later_round(stamp: Stamp, holder: Influence) -> bool:
    """There, the same source stands for that round's own read."""
    loop = stamp.gathered_by
    return loop is not None and loop.plan.line <= holder.line <= loop.plan.last_line


def _follows_from_its_loop(holder: Influence, test: Sources, influences: Influences) -> bool:
    """Whether the test ended a loop, and no later one has had a say in the act, here or in a call below."""
    for tests, last_line in holder.function.plan.gates.items():
        if tests & test and holder.line > last_line and not holder.guards >> tests.bit_length():
            return not any(call.guards for call in takewhile(lambda call: call is not holder, influences.values()))
    return False


def _went_only_to_be_changed(stamp: Stamp, then: Access, holder: Influence, bit: Sources) -> bool:
    """Whether the container itself went to the call that now changes it, and to no other from there."""
    is_by_a_local = then.site.plan.text.partition("[")[0].isidentifier()
    return stamp.site.is_passed_on and is_by_a_local and bool(holder.passed & bit) and not holder.shown & bit


def _is_compared(read: Site) -> bool:
    """With a value that the task kept, as in `if self.owner is not me`. None is not that value either."""
    place = read.plan.text, read.plan.statement
    return any(site.flags & plan.COMPARED and (site.text, site.statement) == place for site in read.function.plan.sites)


def comes_from_a_join(stamp: Stamp, influences: Influences) -> bool:
    """Whether the written value is from the call in which the task, however far down, waited for shared work."""
    where = stamp.pause.where
    if not stamp.pause.is_joining or where is None or where.source is None:
        return False
    holder = influence_at(where.source, where.frame, influences)
    return holder is not None and bool(holder.data & where.source.bit)


def gives_its_value(read: plan.SitePlan, function: FunctionPlan) -> bool:
    """As a getter does, even in `return self.user or GUEST`."""
    is_returned = read.bit & function.returned & ~function.only_choosing
    return bool(is_returned) and not read.flags & (plan.COMPARED | plan.DEREFERENCED)


def is_in_a_getter(read: Site) -> bool:
    planned = read.function.plan
    return any(site.text == read.plan.text and gives_its_value(site, planned) for site in planned.sites)


def stores_what_another_made(stamp: Stamp, then: Access, influences: Influences) -> bool:
    """Whether it took a lock, and has the object from other state, where a rival put it during the window."""
    has_queued = then.actor.turn is not None and then.actor.turn.asked.tick > stamp.tick
    beside = stamp.call.held() if stamp.call is not None and has_queued and type(then.token) is complex else None
    for read in beside or ():
        if read.seen == then.token and read.location is not stamp.location and (last := read.location.last) is not None:
            holder = influence_at(read.source, read.frame, influences)
            if last.actor is not then.actor and last.tick > stamp.tick and holder and holder.data & read.source.bit:
                return not _awaited_before(holder, stamp.source.bit) & ~read.source.bit  # or that is done twice
    return False


def _awaited_before(call: Influence, test: Sources) -> Sources:
    planned = call.function.plan
    governed = (point.bit for point in planned.points if point.guards & test and point.statement[0] <= call.line)
    return reduce(or_, governed, 0) & planned.awaited_at_once


def _did_wait(stamp: Stamp, test: Source) -> bool:
    where = stamp.pause.where
    if where is None or where.function is not test.function:
        return False
    line = line_at(where.code, where.offset)
    return any(
        bits & test.bit and first <= line <= last for bits, (first, last) in test.function.plan.wait_lines.items()
    )


def _has_queued(stamp: Stamp, holder: Source, then: Access) -> bool:
    """If a child writes, the block may be its task group, at whose end the holder was waiting."""
    turn = stamp.actor.turn
    is_at_a_lock = then.actor is stamp.actor or (turn is not None and turn.asked.tick > stamp.tick)
    return is_at_a_lock and was_at_a_block(stamp, holder)


def was_at_a_block(stamp: Stamp, holder: Source) -> bool:
    """Whether its holder was waiting to enter an `async with` when the other wrote."""
    where = stamp.pause.where
    point = where.source.point if where is not None and where.source is not None else None
    return point is not None and point.header and where is not None and where.function is holder.function


def rests_on_other_stamps(stamp: Stamp) -> bool:
    """Whether one of the next two functions could find something among those of its call."""
    is_tested_argument = stamp.site.is_passed_on and stamp.site.source.is_branched
    return stamp.call is not None and (stamp.call.has_reserved or is_tested_argument)


def _has_reserved(stamp: Stamp, influences: Influences) -> bool:
    """In the same test or, for a pool that it found empty, in a later one of that step that also governs the act."""
    if stamp.call is None or not stamp.call.has_reserved:
        return False
    holder = influence_at(stamp.source, stamp.frame, influences)
    was_empty = stamp.site.plan.flags & plan.TRUTH and stamp.site.reads_shape and stamp.seen == 0
    guards = holder.guards if holder is not None and was_empty else 0
    return any(
        _statement_of(other) == _statement_of(stamp)
        or (other.step == stamp.step and other.tick > stamp.tick and other.source.bit & guards)
        for other in stamp.call.held()
        if other.is_reserved
    )


def was_read_by_the_callee(passed: Stamp) -> bool:
    """If watched code looked into the container that it was passed, its own reads say what was checked."""
    beside = passed.call.held() if passed.call is not None else None
    address, statement = passed.location.address, _statement_of(passed)
    return any(
        other.hops > passed.hops and other.location.address == address and _statement_of(other) == statement
        for other in beside or ()
    )


def _statement_of(stamp: Stamp) -> plan.Statement:
    return (stamp.source.point or stamp.site.plan).statement
