"""The task acts on the outcome of a check that another actor has since overturned."""

from awaitsan.analysis import flags
from awaitsan.detect.events import REMOVALS, Event, Op, Relation
from awaitsan.detect.table import READ, SHAPE, WHOLE, Window
from awaitsan.detect.values import ABSENT, UNKNOWN, Token, differ, is_scalar


def applies(window: Window, relation: Relation, then: Event, other: Event, now: Token) -> bool:
    if window.role != READ or window.claimed or then.is_tolerant or then.op in (Op.READ, Op.ADVANCE):
        return False
    if relation.reserved and then.is_cumulative:
        return False  # it counted itself in before it waited, and now takes that place
    if window.site.flags & flags.PASSED and not window.site.bit & window.site.function.branched:
        return False  # to hand a container on is not to check it
    if not relation.governed:
        return relation.waited and _takes_the_same_place(window, then, other)
    if then.op in (Op.USE, Op.REMOVE):
        return _is_undone(window, then, other, now)
    if window.cell.key is SHAPE or window.cell.key is WHOLE:
        return _changes_checked_container(window, then, other)
    if is_scalar(then.token):
        if relation.polled and not differ(now, then.token) and now is not UNKNOWN:
            return False  # a polling loop and its closer lower the same flag
        if window.seen is not UNKNOWN and not differ(window.seen, then.token):
            return False  # it puts back what it saw, so it was waiting for the change
    return True


def _is_truth_test(window: Window) -> bool:
    """Also where the read is in a `__len__`, and the test in its caller."""
    tests = (site for site in window.function.sites if site.bit == window.bit) if window.trail else ()
    return any(site.flags & flags.TRUTH for site in (window.site, *tests))


def _is_undone(window: Window, then: Event, other: Event, now: Token) -> bool:
    if then.site.flags & flags.CAUGHT and now is not None:
        return False
    if window.cell.key is SHAPE or window.cell.key is WHOLE:
        return bool(window.seen) and other.op in REMOVALS and now is ABSENT
    if window.seen is ABSENT or window.seen is None:
        return False
    if now is ABSENT or (now is UNKNOWN and other.op in REMOVALS):
        return True
    if then.op is Op.USE:
        return now is None and bool(then.site.flags & flags.DEREFERENCED)
    # It checked one value, and removes the one that took its place.
    return not window.site.flags & flags.MEMBERSHIP and differ(window.seen, now)


def _changes_checked_container(window: Window, then: Event, other: Event) -> bool:
    if then.op is Op.CLEAR:
        return bool(window.seen) and other.op not in REMOVALS
    if _is_truth_test(window) and then.op is not Op.REPLACE:
        # More items leave "not empty" true, and fewer are no reason not to add one.
        return not window.seen and other.op not in REMOVALS
    return other.op not in REMOVALS or then.op is Op.REPLACE or not window.site.flags & flags.SHAPE


def _takes_the_same_place(window: Window, then: Event, other: Event) -> bool:
    """It waited for room, and did not look again after another task took that room."""
    was_occupied = type(window.seen) is int and not _is_truth_test(window)
    return was_occupied and then.op in (Op.APPEND, Op.INSERT, Op.UPDATE) and other.site is then.site
