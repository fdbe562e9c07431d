"""The task acts on the outcome of a check that another actor has since overturned."""

from awaitsan.rules.case import (
    ABSENT,
    CUMULATIVE,
    REMOVALS,
    UNKNOWN,
    Case,
    Excuse,
    Extent,
    Op,
    Role,
    agree,
    differ,
    is_scalar,
    is_set,
)

_STORES = Op.SET, Op.UPDATE, Op.INSERT


def excuse(case: Case) -> Excuse | None:
    first, other, then, flow = case
    if (
        first.role is not Role.READ
        or first.is_only_passed_on
        or first.is_of_the_end
        or then.op in (Op.READ, Op.ADVANCE)
    ):
        return Excuse.OTHER_SHAPE
    if flow.is_rechecked or flow.is_found_again or flow.has_tested_its_item_anew:
        return Excuse.RECHECKED
    if not flow.has_suspended:
        return Excuse.NO_SUSPENSION
    if first.is_claimed:
        return Excuse.CLAIMED
    if first.is_own_object and then.op is Op.SET:
        return Excuse.OWN_OBJECT
    if then.is_tolerant or _takes_what_is_there(case):
        return Excuse.TOLERANT
    if case.puts_back_its_object:
        return Excuse.SAME_OBJECT
    if flow.is_restored:
        return Excuse.STILL_HOLDS
    if _has_counted_itself(case):
        return Excuse.RESERVED
    if _gives_back(case):
        return Excuse.GIVES_BACK
    if not flow.governed:
        if flow.queued and then.op is Op.SET and first.extent is Extent.ITEM and differ(first.seen, then.now):
            return None
        return None if flow.waited and _takes_the_same_place(case) else Excuse.NOT_GOVERNED
    if then.op in (Op.USE, Op.REMOVE):
        if then.is_handled:
            return Excuse.TOLERANT
        return None if _is_undone(case) else Excuse.STILL_HOLDS
    if other.may_be_own_work:
        return Excuse.OWN_WORK
    if _stops_what_it_found(case):
        return Excuse.AWAITED_CHANGE
    if first.is_before_a_key and then.is_keyed and other.is_keyed and not other.has_key_of_then:
        return Excuse.OTHER_KEY
    if _leaves_the_place_alone(case):
        return Excuse.OTHER_KEY
    if _is_still_set(case) or _has_moved_the_safe_way(case):
        return Excuse.STILL_HOLDS
    if first.extent is not Extent.ITEM:
        return None if _changes_checked_container(case) and not _is_still_there(case) else Excuse.STILL_HOLDS
    if _is_still_there(case) or _has_only_grown(case):
        return Excuse.STILL_HOLDS
    is_repacked_alike = (then.token is UNKNOWN or then.pairs_the_result) and other.is_at_site_of_then
    if then.stores_shared_result and (agree(then.now, then.token) or is_repacked_alike):
        return Excuse.SAME_RESULT
    is_constant = then.is_constant or is_scalar(then.token)
    # Two tasks that both get past one loop have not closed it: each takes the place, or the job, that it found free.
    is_polling = flow.polled and not ((flow.follows_from_its_loop or flow.takes_a_job) and other.is_at_site_of_then)
    notes_a_failure = then.notes_a_failure or (then.is_called_on_failure and not other.is_at_site_of_then)
    came_too_late = other.always_tidies_up and flow.has_begun_its_work  # to call anything off
    is_its_own_doing = other.is_awaited or other.is_expected
    repeats_no_work = is_polling or flow.is_idle or came_too_late or is_its_own_doing or notes_a_failure
    if is_constant and agree(then.now, then.token) and repeats_no_work:
        return Excuse.SAME_CONSTANT
    return Excuse.AWAITED_CHANGE if is_constant and agree(first.seen, then.token) else None


def excuse_for_a_position(case: Case) -> Excuse | None:
    """It found where an item stood, and another may stand there now."""
    first, other, then, flow = case
    if first.role is not Role.READ or not flow.locates or then.now is ABSENT:  # that is a failed use
        return Excuse.OTHER_SHAPE
    if flow.is_rechecked or (flow.is_found_again and not other.moves_items):  # that an item is there, but not which
        return Excuse.RECHECKED
    if not flow.has_suspended:
        return Excuse.NO_SUSPENSION
    if first.extent is Extent.ITEM and (first.is_claimed or flow.waited):  # as for its turn at the head
        return Excuse.CLAIMED if first.is_claimed else Excuse.AWAITED_CHANGE
    # Both found one place free, or worked out one next key.
    if other.has_key_of_then and then.op is Op.SET and (other.op is Op.INSERT or first.is_search):
        return Excuse.CLAIMED if first.is_claimed else None
    is_the_same_item = first.extent is Extent.ITEM and agree(first.seen, then.now)
    return None if other.moves_items and not other.is_further_on and not is_the_same_item else Excuse.STILL_HOLDS


def excuse_for_a_later_round(case: Case) -> Excuse | None:
    """What a loop over a copy wrote in its earlier rounds is no claim on the item that it has now come to."""
    first, other, then, flow = case
    if not (flow.opens_its_round and other.has_key_of_then):
        return Excuse.OTHER_SHAPE
    if then.op not in _STORES and other.op not in _STORES:  # that is a failed use
        return Excuse.OTHER_SHAPE
    return excuse(case._replace(first=first._replace(is_claimed=False)))


def excuse_for_a_successor(case: Case) -> Excuse | None:
    """Two tasks each append what was to follow the same last item, or to have the same next number."""
    first, other, then, flow = case
    # A test such as `lines[-1] != line` most likely still holds, unless both append the same.
    is_checked = first.is_of_the_end and flow.governed and (first.is_ranked or other.has_key_of_then)
    is_numbered = first.gives_next_number and flow.is_direct and not flow.is_reread
    if then.op is not Op.APPEND or not (is_checked or is_numbered):
        return Excuse.OTHER_SHAPE
    return Excuse.TOLERANT if then.is_tolerant or then.is_at_a_fresh_index else _excuse_for_a_twin(case)


def excuse_for_a_second_flush(case: Case) -> Excuse | None:
    """It found items, sent them and clears them, and another task has done the same with those items."""
    first, other, then, flow = case
    if then.op is not Op.CLEAR or not then.clears_what_it_sent or first.extent is not Extent.WHOLE or not first.seen:
        return Excuse.OTHER_SHAPE
    return _excuse_for_a_twin(case) if flow.handed and not other.is_reported else Excuse.OTHER_SHAPE


def _excuse_for_a_twin(case: Case) -> Excuse | None:
    first, other, _, flow = case
    if first.role is not Role.READ or not other.is_at_site_of_then:
        return Excuse.OTHER_SHAPE
    if flow.is_rechecked:
        return Excuse.RECHECKED
    if not flow.has_suspended:
        return Excuse.NO_SUSPENSION
    return Excuse.CLAIMED if first.is_claimed else None


def excuse_for_an_owner(case: Case) -> Excuse | None:
    """It deletes an object in which it found no members, or a count of zero. The other write is the latest there."""
    first, other, then, flow = case
    was_unused = type(first.seen) is int and first.seen == 0
    if not was_unused or not (other.adds or other.op in (Op.APPEND, Op.INSERT)):
        return Excuse.OTHER_SHAPE
    if flow.expects_more:
        return Excuse.AWAITED_CHANGE
    return excuse(case._replace(then=then._replace(is_tolerant=False)))  # a default allows only for a missing key


def _has_counted_itself(case: Case) -> bool:
    first, _, then, flow = case
    has_drawn_a_number = first.follows_own_update and not first.is_tested_at_once  # such as the id of a request
    if then.is_cumulative and (flow.reserved or has_drawn_a_number):
        return True
    return first.follows_own_update and then.counts_out


def _gives_back(case: Case) -> bool:
    """A permit that came as it was cancelled, or the item that a test for an empty pool chose for it."""
    first, _, then, flow = case
    if then.op not in CUMULATIVE:
        return False
    if then.is_on_cancellation and (then.notes_a_failure or then.is_called_on_failure):
        return True
    return flow.derived and first.extent is not Extent.ITEM and (first.is_truth_test or first.is_test_for_zero)


def _stops_what_it_found(case: Case) -> bool:
    """A worker tidies up as it ends. To leave a new object, as by connecting again, is more than that."""
    first, other, then, _ = case
    leaves_an_object = type(other.token) is complex and not other.is_constant and other.token != then.token
    builds_on_it = then.is_cumulative and then.op is not Op.INSERT
    return other.is_expected and is_set(first.seen) and not builds_on_it and not leaves_an_object


def _takes_what_is_there(case: Case) -> bool:
    first, _, then, flow = case
    was_set_up = first.seen is not None and first.seen is not ABSENT
    if then.saves_old_value and then.token is None and then.now is not None:
        return was_set_up and not (flow.awaited or flow.was_sent)  # or it worked on the old one, and drops the next
    return then.leaves_it_empty and (then.saves_old_value or (flow.is_seen_again and was_set_up))


def _leaves_the_place_alone(case: Case) -> bool:
    """It writes the item that it had searched for, or that its loop has come to, and the other wrote elsewhere."""
    _, other, then, flow = case
    if other.moves_items:
        return flow.is_per_item and then.is_at_a_fresh_index
    is_elsewhere = other.op is Op.APPEND or (other.is_keyed and not other.has_key_of_then)
    replaces_what_it_found = flow.locates and then.op is Op.SET and other.op in (Op.SET, Op.APPEND)
    return is_elsewhere and (flow.is_per_item or replaces_what_it_found)


def _is_still_there(case: Case) -> bool:
    """It only asked about the key, and the other write changed only its value."""
    first, other, _, flow = case
    was_there = first.is_membership_test and first.seen is not ABSENT and first.seen is not UNKNOWN
    was_there = was_there if first.extent is Extent.ITEM else flow.is_per_item and not flow.has_tested_its_item
    return was_there and other.op in (Op.SET, Op.UPDATE)


def _is_still_set(case: Case) -> bool:
    """It found a value or a flag set, and it still is. The task drops nothing unseen that others have put there."""
    first, other, then, flow = case
    if then.op is not Op.SET or not is_set(first.seen) or not is_set(then.now):
        return False
    if other.adds and then.is_constant and (then.saves_old_value or flow.is_seen_again):
        return not flow.was_sent
    if flow.has_only_waited and is_scalar(first.seen):  # as a debouncer has
        return first.is_flag_test and (other.adds or is_set(other.token))
    has_only_found_it = first.is_test_for_none and flow.is_seen_again  # and has taken nothing from the old value
    return flow.is_reread and (has_only_found_it or (first.is_flag_test and other.adds))


def _has_moved_the_safe_way(case: Case) -> bool:
    """Its check would pass all the more now, and it builds on what is there. So it might as well have come second."""
    _, other, then, flow = case
    holds = (flow.holds_for_more and then.growth > 0) or (flow.holds_for_less and then.growth < 0)
    return holds and then.is_cumulative and not other.moves_items


def _has_only_grown(case: Case) -> bool:
    """It takes off the amount that it found there, which leaves what others have added."""
    return case.then.takes_off_what_it_read and case.other.adds and case.then.growth > 0


def _is_undone(case: Case) -> bool:
    first, other, then, flow = case
    is_picked = first.extent is Extent.WHOLE and flow.has_tested_its_item and flow.opens_its_round
    if is_picked and then.drops_the_item and other.op in _STORES:
        return other.has_key_of_then  # the copy has the old value
    if first.extent is not Extent.ITEM:
        return bool(first.seen) and other.op in REMOVALS and then.now is ABSENT
    if first.seen is ABSENT or first.seen is None:
        return False
    if then.now is ABSENT or (then.now is UNKNOWN and other.op in REMOVALS):
        return True
    if then.op is Op.USE:
        return then.now is None and then.is_dereferenced
    # It checked one value, and removes the one that took its place.
    return not first.is_membership_test and differ(first.seen, then.now)


def _changes_checked_container(case: Case) -> bool:
    first, other, then, flow = case
    was_not_empty = (first.is_truth_test or first.is_test_for_zero) and bool(first.seen)
    if then.op is Op.REPLACE:
        # To start anew does not undo a removal. To keep a part, as with `queue[1:]`, may drop the wrong item.
        if other.op in REMOVALS:
            return flow.is_reread
        had_enough = was_not_empty or (then.keeps_the_tail and first.extent is Extent.SHAPE)
        return not (flow.is_reread and had_enough and not other.moves_items)
    if then.finds_the_same_size and then.op in CUMULATIVE:
        return False  # the check would pass again
    if other.op in REMOVALS:
        # Fewer items are no reason not to add one, unless it was the items themselves that were checked.
        return first.extent is Extent.WHOLE and then.op is not Op.CLEAR
    if then.op is Op.CLEAR:
        return bool(first.seen)
    return not was_not_empty  # more items leave that true


def _takes_the_same_place(case: Case) -> bool:
    """It waited for room, or for the old object to end, and did not look again after another task took that place."""
    first, other, then, flow = case
    if not other.is_at_site_of_then:
        return False
    if type(first.seen) is int:
        is_a_count = then.op is Op.SET and then.is_cumulative and first.extent is Extent.ITEM  # `n = n + 1`
        return not first.is_truth_test and (then.op in CUMULATIVE or (is_a_count and other.adds))
    # The old object may have died by now, and the new one have its address.
    are_objects = all(type(token) is complex for token in (first.seen, then.now, then.token))
    return then.op is Op.SET and flow.awaited and are_objects and then.now not in (first.seen, then.token)
