"""The task uses a value that it stored, after another task replaced or deleted it."""

from awaitsan.analysis import flags
from awaitsan.detect.events import REMOVALS, Event, Op, Relation
from awaitsan.detect.sites import function_in
from awaitsan.detect.table import STORE, Window
from awaitsan.detect.values import ABSENT, UNKNOWN, Token, differ


def can_clobber(window: Window, other: Event) -> bool:
    """A write by any other function is taken as a message to the task, such as a stop flag."""
    if other.op in REMOVALS:
        return True
    return other.site.function is window.site.function and other.actor.task is not None


def _was_read_first(window: Window) -> bool:
    """A store cannot tell that a getter has just read the location, as in `self.n = get() + 1` or `set(get() + 1)`."""
    callers = ((function_in(code), code, offset) for code, offset in window.trail[:3])
    state = window.site.state_name
    if window.site.function.points.gets(state, window.site.data):
        return True
    return any(caller and caller.points.passes_read_of(state, code, offset) for caller, code, offset in callers)


def applies(window: Window, relation: Relation, then: Event, other: Event, now: Token) -> bool:
    if window.role != STORE or then.op not in (Op.READ, Op.USE, Op.REMOVE, Op.UPDATE):
        return False
    if then.is_tolerant or not can_clobber(window, other) or _was_read_first(window):
        return False
    if other.op in REMOVALS:
        is_handled = then.site.flags & flags.CAUGHT or then.site.label == "get"
        return not is_handled and (now is ABSENT or now is UNKNOWN)
    if now is ABSENT or not differ(window.token, now):
        return False
    if other.token is not UNKNOWN and not differ(window.token, other.token):
        return False  # it stored the same value, and what the task reads came later
    if then.is_tested:
        return then.is_same_call and not then.is_polled and not then.site.flags & flags.COMPARED
    return True
