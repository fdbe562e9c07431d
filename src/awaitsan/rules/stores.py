"""`lost-update` and `check-then-act` in a store, for one column or field."""

from enum import Enum, auto
from typing import NamedTuple

from awaitsan.finding import Kind
from awaitsan.rules.case import Excuse


class Change(Enum):
    """What a write does."""

    SET = auto()  # to a value that the client sends
    COMPUTE = auto()  # from what is stored: INCR, `SET x = x + 1`, a script
    INSERT = auto()  # a row, or a member of a set or a list
    DELETE = auto()


class StoreCase(NamedTuple):
    mine: Change = Change.SET
    other: Change = Change.SET
    derived: bool = False
    governed: bool = False  # by a test of what the other write changed
    handed: bool = False  # what was read went to awaited work
    resets_a_count: bool = False  # to zero, and the read was of nothing else
    is_conditional: bool = False  # the store would have refused it after such a change
    is_checked_again: bool = False  # by the statement itself
    is_locked: bool = False  # since the read. So the other write came later, though its answer was taken first
    is_unchanged: bool = False  # the other write left it as it was read
    was_missing: bool = False
    is_same_value: bool = False  # both wrote it
    is_used_as_cache: bool = False  # had there been a value, the task would have gone on with that
    is_idle: bool = False  # the test decides nothing but this write
    only_spares_it: bool = False  # and only compares what is there with what is to be written
    is_still_there: bool = False  # the task had only asked whether it was there, and it was
    takes_the_same_number: bool = False  # both insert it, in a column of which the task had read the highest
    is_refused: bool = False  # by a unique constraint
    is_handled: bool = False


def verdict(case: StoreCase) -> Kind | Excuse:
    if case.is_unchanged:
        return Excuse.UNCHANGED
    if case.is_conditional:
        return Excuse.CONDITIONAL
    if case.is_locked:
        return Excuse.LOCKED
    if case.mine is Change.COMPUTE:
        return Excuse.SERVER_COMPUTES
    if case.mine is Change.DELETE:
        takes_unseen = case.handed and case.other in (Change.INSERT, Change.COMPUTE)
        return Kind.LOST_UPDATE if takes_unseen else Excuse.LAST_WRITER_WINS
    if case.mine is Change.SET and case.derived:
        return Kind.LOST_UPDATE
    if not case.governed and not (case.takes_the_same_number and case.derived):
        reports_then_resets = case.handed and case.resets_a_count and case.other is Change.COMPUTE
        return Kind.LOST_UPDATE if reports_then_resets else Excuse.LAST_WRITER_WINS
    if case.is_checked_again:
        return Excuse.RECHECKED
    if case.is_refused:
        return Excuse.HANDLED if case.is_handled else Kind.CHECK_THEN_ACT
    if case.other is Change.DELETE or case.is_still_there:
        return Excuse.STILL_HOLDS
    if case.is_idle and (case.is_same_value or case.only_spares_it):
        return Excuse.SAME_CONSTANT if case.is_same_value else Excuse.LAST_WRITER_WINS
    fills_a_cache = case.was_missing and case.is_same_value and case.is_used_as_cache
    return Excuse.SAME_VALUE if fills_a_cache else Kind.CHECK_THEN_ACT
