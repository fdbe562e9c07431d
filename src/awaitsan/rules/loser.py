"""A task fails in the work that its check led to. That counts as its act, if another has just done the same work."""

from typing import NamedTuple

from awaitsan.rules.case import Excuse, Op


class Winner(NamedTuple):
    """The other task's write."""

    op: Op = Op.SET
    changes_it: bool = True  # from what the failing task had found
    is_under_the_same_check: bool = True  # which it made before an await of its own
    has_looked_again: bool = False  # there or at a version number, which the failing task would have done too


def excuse(winner: Winner, is_a_timeout: bool) -> Excuse | None:
    if winner.op not in (Op.SET, Op.INSERT) or not winner.is_under_the_same_check:
        return Excuse.OTHER_SHAPE
    if is_a_timeout:
        return Excuse.UNRELATED
    if not winner.changes_it:
        return Excuse.STILL_HOLDS
    return Excuse.RECHECKED if winner.has_looked_again else None
