"""What a race does to the program, and which advice fits it. No verdict depends on these."""

from typing import NamedTuple

from awaitsan.finding import Harm, Kind
from awaitsan.rules.case import ABSENT, REMOVALS, Case, Op, agree


class Scene(NamedTuple):
    """What only advice depends on."""

    has_only_queued: bool = False  # the task was entering an `async with` when the other wrote
    is_under_a_later_lock: bool = False  # it acts under a lock that it took after its read
    is_under_a_lock: bool = False  # or under one that it has held since before that
    is_first_under_a_check: bool = False
    is_by_a_callback: bool = False
    is_by_the_same_code: bool = False  # the other write came through the function that holds the window
    tests_a_limit: bool = False  # that function compares a length with `<` or `>`, as a rate limiter does


def harm_of(kind: Kind, case: Case) -> Harm | None:
    then = case.then
    if then.op in (Op.USE, Op.REMOVE) and (then.now is ABSENT or (then.now is None and then.is_dereferenced)):
        return Harm.ERROR
    if kind is Kind.LOST_UPDATE:
        return Harm.LOST
    return Harm.REPEATED if kind is Kind.CHECK_THEN_ACT and _is_set_up_twice(case) else None


def _is_set_up_twice(case: Case) -> bool:
    was_empty = case.first.seen is None or case.first.seen is ABSENT
    return was_empty and case.other.is_at_site_of_then and case.then.op is Op.SET and not case.flow.is_idle


def cure_for(kind: Kind, case: Case, scene: Scene) -> str:
    """A key of `wording.CURES`, or "" for the usual advice on that kind."""
    if case.first.is_on_thread:
        return "thread"
    if kind is Kind.LOST_UPDATE:
        cure = _cure_for_a_loss(case, scene)
    elif kind is Kind.CHECK_THEN_ACT:
        cure = _cure_for_a_check(case, scene)
    else:
        return _cure_for_a_store(case, scene) if kind is Kind.CLOBBERED_WRITE else ""
    if cure not in ("", "used", "checked", "once", "both"):  # the rest mention no lock
        return cure
    if scene.is_by_a_callback:
        return cure if cure == "once" else "no-lock"
    if scene.is_under_a_lock and not case.flow.waited:  # a condition lets go of its lock for the wait
        return "two-locks" if scene.is_by_the_same_code and case.other.is_at_site_of_then else "other-lock"
    return "late-lock" if scene.has_only_queued and scene.is_under_a_later_lock else cure


def _cure_for_a_store(case: Case, scene: Scene) -> str:
    if case.other.op in REMOVALS:
        return "deleted"
    return "own-or-shared" if scene.is_first_under_a_check and type(case.first.seen) is complex else ""


def _cure_for_a_check(case: Case, scene: Scene) -> str:
    if scene.has_only_queued and not case.flow.locates:
        return "used" if case.flow.lent and not case.flow.governed else ""
    if case.then.clears_what_it_sent and case.other.is_at_site_of_then:
        return "sent-twice"
    if case.then.leaves_it_empty and case.other.op in (Op.APPEND, Op.INSERT):
        return "dropped"
    if case.then.op is Op.APPEND and case.first.gives_next_number and case.flow.is_direct:
        return "same-successor"
    if case.flow.locates and (case.other.moves_items or not case.flow.governed):
        return "position" if case.other.moves_items else "same-place"
    if case.flow.waited and not case.flow.governed and type(case.first.seen) is int:
        return "once" if case.first.seen == 0 and case.other.adds else "wait-again"  # the first user sets it up
    if harm_of(Kind.CHECK_THEN_ACT, case) is not None:
        return ""
    if case.other.is_at_site_of_then and scene.is_by_the_same_code:
        return "both"
    if _would_pass_again(case):
        return "replaced" if type(case.first.seen) is complex else "set-again"
    if case.then.is_constant and agree(case.first.seen, case.other.token):
        return "set-first"
    both_made_one = type(case.other.token) is complex and type(case.then.token) is complex
    if both_made_one and case.first.seen in (None, ABSENT):
        return "once"
    return "" if case.flow.is_idle or case.then.op in (*REMOVALS, Op.REPLACE) else "both"


def _would_pass_again(case: Case) -> bool:
    """It clears what it had found there, and finds another object, or a flag that was set anew."""
    first, other, then, _ = case
    if type(first.seen) is complex:
        return type(then.now) is complex and (then.token is None or then.op is Op.REMOVE)
    return first.seen is True and other.token is True and then.token is False


def _cure_for_a_loss(case: Case, scene: Scene) -> str:
    first, other, then, flow = case
    if flow.cuts and other.moves_items:
        return "cut"
    if not flow.derived and _is_set_up_twice(case):  # there was nothing to report or to reset
        return "once"
    if not flow.derived:
        return "" if flow.cuts else "reset-each" if flow.is_per_item else "reset"
    if first.is_claimed and agree(first.seen, then.token):
        if then.notes_a_failure and other.is_cumulative:
            return "undo"
        if other.is_twin or (other.is_at_site_of_then and scene.is_by_the_same_code):
            return "restore"
    if (flow.governed or first.is_flag_test) and _is_set_up_twice(case) and not scene.tests_a_limit:
        return "once"
    return "used" if flow.handed else "by-thread" if other.is_on_thread else "checked" if flow.governed else ""
