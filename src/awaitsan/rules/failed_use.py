"""The task fails on state that another actor had just changed, or had not finished setting up."""

from enum import Enum, auto
from typing import NamedTuple

from awaitsan.rules.case import ABSENT, REMOVALS, UNKNOWN, Excuse, Op, Token


class Failure(Enum):
    """The errors that mean a broken assumption."""

    MISSING = auto()  # a key, an index or an attribute
    EMPTY = auto()  # a container has nothing to pick, or to divide by
    NONE = auto()
    SETTLED = auto()  # a future
    ASSERTION = auto()
    RESIZED = auto()


class FailedUse(NamedTuple):
    failure: Failure
    is_on_purpose: bool = False  # it comes from a `raise` statement
    is_handled: bool = False  # a handler names the error
    rests_on_it: bool = True  # the failing statement works on what was read
    seen: Token = UNKNOWN  # by that read; of a whole container, its size
    op: Op = Op.SET  # of the other actor's write
    is_during_call: bool = True
    is_by_awaited_child: bool = False
    is_half_done: bool = False  # the writer is still suspended in that call, and will yet write what is missing
    is_on_an_outcome: bool = False  # an assertion on what the other was meant to do, as at the end of a test

    @property
    def is_emptied(self) -> bool:
        return self.seen == 0 and self.op in REMOVALS


def excuse(case: FailedUse) -> Excuse | None:
    if case.is_on_purpose:
        return Excuse.ON_PURPOSE
    if case.is_handled:
        return Excuse.HANDLED
    if case.is_by_awaited_child or (case.is_on_an_outcome and not case.is_half_done):
        return Excuse.MESSAGE
    if case.is_half_done:
        return None
    if not case.is_during_call:
        return Excuse.EARLIER
    return None if case.rests_on_it and _explains(case) else Excuse.UNRELATED


def _explains(case: FailedUse) -> bool:
    is_gone = (case.seen is ABSENT or case.seen is UNKNOWN) and case.op in REMOVALS
    if case.failure is Failure.EMPTY:
        return case.is_emptied
    if case.failure is Failure.MISSING:
        return is_gone or case.is_emptied or case.op is Op.REPLACE
    if case.failure is Failure.NONE:
        return is_gone or case.seen is None
    return True
