"""The task uses a value that it stored, after another task replaced or deleted it."""

from awaitsan.rules.case import ABSENT, REMOVALS, UNKNOWN, Case, Excuse, Op, Role, agree, differ


def excuse(case: Case) -> Excuse | None:
    first, other, then, flow = case
    if first.role is not Role.STORE or first.had_read or then.op not in (Op.READ, Op.USE, Op.REMOVE, Op.UPDATE):
        return Excuse.OTHER_SHAPE
    if flow.is_rechecked:
        return Excuse.RECHECKED
    if first.is_construction:
        return Excuse.CONSTRUCTION
    if then.is_in_later_call or first.is_memo:
        return Excuse.LEFT_FOR_ANY_CALL
    if then.is_tolerant:
        return Excuse.TOLERANT
    # A write by any other function is meant for the task, as a stop flag is, even through the same setter.
    is_by_a_twin = other.is_twin and not (other.has_another_caller and type(first.seen) is bool)
    if other.is_message or not (is_by_a_twin or other.op in REMOVALS):
        return Excuse.MESSAGE
    if other.op in REMOVALS:
        if then.is_handled:
            return Excuse.TOLERANT
        return None if then.now is ABSENT or then.now is UNKNOWN else Excuse.STILL_HOLDS
    if then.now is ABSENT:
        return Excuse.OTHER_SHAPE  # a later removal is to blame
    if not differ(first.seen, then.now) or agree(first.seen, other.token):
        return Excuse.SAME_VALUE
    return Excuse.ONLY_COMPARED if then.is_tested and not then.tests_own_flag else None


def excuse_for_a_wait(case: Case, is_taken_over: bool) -> Excuse | None:
    """It has waited in vain for what it stored. A task that replaces that and cancels the waiter takes over."""
    if case.other.op is not Op.SET:
        return Excuse.OTHER_SHAPE
    return Excuse.MESSAGE if is_taken_over else excuse(case)
