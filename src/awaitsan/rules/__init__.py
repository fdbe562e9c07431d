"""One module for each kind of finding. A rule is a pure function: it returns None for a bug, and else its excuse."""

from collections.abc import Callable

from awaitsan.finding import Kind
from awaitsan.rules import check_then_act, clobbered_write, lost_update, mutated_during_iteration
from awaitsan.rules.case import Case, Excuse

# In order of precedence. A new one goes last, or it would change the fingerprints in users' baselines.
RULES: list[tuple[Kind, Callable[[Case], Excuse | None]]] = [
    (Kind.LOST_UPDATE, lost_update.excuse),
    (Kind.CHECK_THEN_ACT, check_then_act.excuse),
    (Kind.MUTATED_DURING_ITERATION, mutated_during_iteration.excuse),
    (Kind.CLOBBERED_WRITE, clobbered_write.excuse),
    (Kind.LOST_UPDATE, lost_update.excuse_for_a_loan),
    (Kind.LOST_UPDATE, lost_update.excuse_for_a_skipped_read),
    (Kind.CHECK_THEN_ACT, check_then_act.excuse_for_a_position),
    (Kind.CHECK_THEN_ACT, check_then_act.excuse_for_a_later_round),
    (Kind.CHECK_THEN_ACT, check_then_act.excuse_for_a_successor),
    (Kind.CHECK_THEN_ACT, check_then_act.excuse_for_a_second_flush),
]


def verdict(case: Case) -> Kind | None:
    for kind, excuse in RULES:
        if excuse(case) is None:
            return kind
    return None
