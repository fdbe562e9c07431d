"""The task overwrites another actor's write, because of what it read before that write."""

from awaitsan.rules.case import ABSENT, OVERWRITES, REMOVALS, UNKNOWN, Case, Excuse, Extent, Op, Role, agree


def excuse(case: Case) -> Excuse | None:
    first, other, then, flow = case
    if first.role is not Role.READ or first.is_of_the_end:
        return Excuse.OTHER_SHAPE
    # That the key is still there says nothing about its value.
    writes_over_a_new_value = flow.derived and other.op not in REMOVALS
    if flow.is_rechecked or (flow.is_found_again and not writes_over_a_new_value):
        return Excuse.RECHECKED
    if not (flow.has_suspended or first.is_on_thread or other.is_on_thread):
        return Excuse.NO_SUSPENSION
    if flow.cuts and other.moves_items:
        return None  # the position names another item now
    is_whole = first.extent is not Extent.ITEM
    if then.is_tolerant:
        return Excuse.TOLERANT
    # What `pop` takes is not lost.
    if then.op not in OVERWRITES and (is_whole or not then.is_del):
        return Excuse.OTHER_SHAPE
    if is_whole and then.is_keyed and not _may_concern_the_key(case):
        return Excuse.OTHER_KEY
    if case.puts_back_its_object:
        return Excuse.SAME_OBJECT
    # The result takes the place of the task that it read. Equal numbers that come from a number would be a lost update.
    if then.stores_shared_result and agree(then.now, then.token) and type(first.seen) is complex:
        return Excuse.SAME_RESULT
    if flow.is_reread:
        return Excuse.FRESH_READ
    if first.is_own_value and other.is_twin and not other.is_cumulative:  # each notes its own progress
        return Excuse.LAST_WRITER_WINS
    if flow.derived and not then.is_del:
        return None
    # To file the items away as sent is no excuse, if it was they that were reported, and not only their number.
    is_kept = then.saves_old_value or (then.moves_old_value and first.extent is Extent.SHAPE)
    is_reported = flow.handed and not flow.is_measured_again and not first.is_membership_test
    is_claimed = first.is_claimed and not (is_whole and then.is_keyed)  # each key is reset by itself
    reports_then_resets = is_reported and other.is_cumulative and not is_claimed and not is_kept
    return None if reports_then_resets else Excuse.LAST_WRITER_WINS


def excuse_for_a_loan(case: Case) -> Excuse | None:
    """A reset after `async with post(json=self.batch)`, or after a report and a look at the size."""
    flow = case.flow
    if not flow.lent and not (flow.handed and flow.is_measured_again):
        return Excuse.OTHER_SHAPE
    return excuse(case._replace(flow=flow._replace(handed=True, is_measured_again=False)))


def excuse_for_a_skipped_read(case: Case) -> Excuse | None:
    """As where only the handler of an error reads again."""
    flow = case.flow
    return excuse(case._replace(flow=flow._replace(is_reread=False))) if flow.has_skipped_reread else Excuse.OTHER_SHAPE


def _may_concern_the_key(case: Case) -> bool:
    first, other, then, _ = case
    if other.has_key_of_then or other.is_keyed:
        return other.has_key_of_then
    # A test for emptiness saw no key, so nothing that it saw is brought back.
    may_bring_it_back = (then.now is ABSENT or then.now is UNKNOWN) and not first.is_truth_test
    return other.moves_items or (other.op is Op.REMOVE and may_bring_it_back)
