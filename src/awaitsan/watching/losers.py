"""Two tasks pass one check, and the second fails before its act, as when a server refuses a token that is spent."""

from collections.abc import Iterator
from types import FrameType

from awaitsan.plan import VOUCHED
from awaitsan.rules.case import Op, Role, differ
from awaitsan.rules.loser import Winner
from awaitsan.watching.calls import Calls
from awaitsan.watching.influence import Influence, influences_on
from awaitsan.watching.records import Access, Call, Link, Stamp
from awaitsan.watching.tracebacks import guards_of, place_of, traceback_of


def failed_checks(call: Call, frame: FrameType, error: BaseException) -> Iterator[tuple[Stamp, Influence]]:
    """The stale reads of a call that govern the statement at which an error now leaves it."""
    stamps = [stamp for stamp in call.held() if stamp.is_stale and stamp.call is call and stamp.role is Role.READ]
    entry = traceback_of(error) if stamps else None
    if entry is not None and entry.tb_frame is frame and (place := place_of(entry)) is not None:
        holder = Influence(call.function, 0, guards_of(place), 0, call.function.plan.busy, place.statement)
        yield from ((stamp, holder) for stamp in reversed(stamps) if stamp.source.bit & holder.guards)


def as_a_winner(other: Access, check: Stamp) -> Winner:
    test, calls = check.source, influences_on(other, None).values() if other.ends_a_window else ()
    return Winner(
        other.op,
        changes_it=differ(check.seen, other.token),
        is_under_the_same_check=any(call.function is test.function and call.guards & test.bit for call in calls),
        has_looked_again=other.follows_a_read or bool(other.site.plan.flags & VOUCHED),
    )


def act_to_come(calls: Calls, check: Stamp, other: Access, frame: FrameType, line: int) -> Access:
    """The winner's write, as the loser was about to make it."""
    act = Access(other.site, check.actor, Op.SET, other.token, other.token, 0)
    act.key, act.owner, act.frame = other.key, other.owner, id(frame)
    act.callers = calls.stack_from(frame.f_back, True, check.actor)
    if other.site.function is not check.source.function:
        holder = Link(frame.f_code, 0, id(frame), None)
        holder.function, holder.line, holder.outer = check.source.function, line, act.callers
        act.callers = holder
    return act
