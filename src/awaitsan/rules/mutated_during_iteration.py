"""The task goes on through a container that another actor has added to, taken from or reordered."""

from awaitsan.rules.case import STRUCTURAL, Case, Excuse, Op, Role


def excuse(case: Case) -> Excuse | None:
    first, other, then, _ = case
    if first.role is not Role.ITERATION or then.op is not Op.ADVANCE:
        return Excuse.OTHER_SHAPE
    if other.has_failed:
        return Excuse.SAME_ITEMS
    return None if other.op in STRUCTURAL or other.changed_size else Excuse.SAME_ITEMS
