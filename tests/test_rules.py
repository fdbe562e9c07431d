"""Each table starts from a bug. Each row changes one fact, and says what the rule must make of that."""

import random

import pytest
from cases import ANOTHER, OBJECT, case

from awaitsan.finding import Kind
from awaitsan.rules import (
    check_then_act,
    clobbered_write,
    failed_use,
    loser,
    lost_update,
    mutated_during_iteration,
    stores,
    verdict,
)
from awaitsan.rules.case import ABSENT, UNKNOWN, Excuse, Extent, Op, Role, agree, differ, is_scalar
from awaitsan.rules.failed_use import FailedUse, Failure
from awaitsan.rules.recheck import Effect, Reread, effect
from awaitsan.rules.stores import Change, StoreCase
from awaitsan.watching.stamps import has_a_shape

E = Excuse


def table(base, *rows):
    return [pytest.param(base | change, expected, id=f"{base} {change}") for change, expected in (({}, None), *rows)]


LOST = {"flow_derived": True}
RESET = {"flow_handed": True, "other_is_cumulative": True}
CUT = {"flow_cuts": True, "other_moves_items": True, "first_extent": Extent.WHOLE, "then_op": Op.REMOVE}
KEYED = LOST | {
    "first_extent": Extent.WHOLE,
    "then_is_keyed": True,
    "other_is_keyed": True,
    "other_has_key_of_then": True,
}
ANY_KEY = {"other_has_key_of_then": False, "other_is_keyed": False}
PUT_BACK = {"first_seen": OBJECT, "then_now": OBJECT, "then_token": OBJECT}
RESULT_FOR_TASK = {"then_stores_shared_result": True, "first_seen": OBJECT, "then_now": 1, "then_token": 1}
DELETED = RESET | {"then_op": Op.REMOVE, "then_is_del": True}


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        LOST,
        ({"first_role": Role.STORE}, E.OTHER_SHAPE),
        ({"first_is_of_the_end": True}, E.OTHER_SHAPE),
        ({"flow_is_rechecked": True}, E.RECHECKED),
        ({"flow_has_suspended": False}, E.NO_SUSPENSION),
        ({"flow_has_suspended": False, "first_is_on_thread": True}, None),
        ({"flow_has_suspended": False, "other_is_on_thread": True}, None),
        ({"then_is_tolerant": True}, E.TOLERANT),
        ({"then_op": Op.UPDATE}, E.OTHER_SHAPE),
        ({"then_op": Op.APPEND}, E.OTHER_SHAPE),
        ({"then_op": Op.REMOVE}, E.OTHER_SHAPE),
        ({"then_op": Op.REMOVE, "then_is_del": True}, E.LAST_WRITER_WINS),
        *(({"then_op": op}, None) for op in (Op.INSERT, Op.CLEAR, Op.REPLACE)),
        ({"then_is_keyed": True}, None),
        ({"first_extent": Extent.WHOLE}, None),
        ({"first_is_own_value": True}, None),
        ({"other_is_twin": True}, None),
        ({"first_is_own_value": True, "other_is_twin": True}, E.LAST_WRITER_WINS),
        ({"first_is_own_value": True, "other_is_twin": True, "other_is_cumulative": True}, None),
        (PUT_BACK, E.SAME_OBJECT),
        *((PUT_BACK | {fact: ANOTHER}, None) for fact in PUT_BACK),
        (dict.fromkeys(PUT_BACK, 0), None),
        (RESULT_FOR_TASK, E.SAME_RESULT),
        *((RESULT_FOR_TASK | {fact: 0}, None) for fact in RESULT_FOR_TASK),
        ({"flow_is_reread": True}, E.FRESH_READ),
        ({"flow_is_found_again": True}, None),
        ({"flow_is_found_again": True, "other_op": Op.REMOVE}, E.RECHECKED),
        ({"flow_derived": False}, E.LAST_WRITER_WINS),
    )
    + table(
        RESET,
        ({"flow_handed": False}, E.LAST_WRITER_WINS),
        ({"flow_is_measured_again": True}, E.LAST_WRITER_WINS),
        ({"first_is_membership_test": True}, E.LAST_WRITER_WINS),
        ({"other_is_cumulative": False}, E.LAST_WRITER_WINS),
        ({"first_is_claimed": True}, E.LAST_WRITER_WINS),
        ({"first_is_claimed": True, "first_extent": Extent.WHOLE}, E.LAST_WRITER_WINS),
        ({"first_is_claimed": True, "then_is_keyed": True}, E.LAST_WRITER_WINS),
        (KEYED | {"first_is_claimed": True, "flow_derived": False}, None),
        ({"flow_is_found_again": True}, E.RECHECKED),
        ({"then_saves_old_value": True}, E.LAST_WRITER_WINS),
        ({"then_moves_old_value": True, "first_extent": Extent.SHAPE}, E.LAST_WRITER_WINS),
        ({"then_moves_old_value": True, "first_extent": Extent.WHOLE}, None),
        ({"first_extent": Extent.SHAPE}, None),
    )
    + table(DELETED, ({"first_extent": Extent.WHOLE}, E.OTHER_SHAPE))
    + table(
        CUT,
        ({"flow_cuts": False}, E.OTHER_SHAPE),
        ({"other_moves_items": False}, E.OTHER_SHAPE),
        ({"first_extent": Extent.ITEM}, None),
    )
    + table(
        KEYED,
        ({"other_has_key_of_then": False}, E.OTHER_KEY),
        ({"other_has_key_of_then": False, "other_op": Op.REMOVE}, E.OTHER_KEY),
        ({"other_is_keyed": False}, None),
        (ANY_KEY | {"other_op": Op.APPEND}, E.OTHER_KEY),
        (ANY_KEY | {"other_op": Op.REMOVE}, None),
        (ANY_KEY | {"other_op": Op.REMOVE, "then_now": ABSENT}, None),
        (ANY_KEY | {"other_op": Op.REMOVE, "then_now": 1}, E.OTHER_KEY),
        (ANY_KEY | {"other_op": Op.REMOVE, "first_is_truth_test": True}, E.OTHER_KEY),
        (ANY_KEY | {"other_op": Op.REORDER, "other_moves_items": True}, None),
        (ANY_KEY | {"other_op": Op.REORDER}, E.OTHER_KEY),
        ({"other_has_key_of_then": False, "other_moves_items": True}, E.OTHER_KEY),
    ),
)
def test_lost_update(facts, expected):
    assert lost_update.excuse(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        {"flow_lent": True, "other_is_cumulative": True},
        ({"flow_lent": False}, E.OTHER_SHAPE),
        ({"flow_lent": False, "flow_handed": True}, E.OTHER_SHAPE),
        ({"flow_lent": False, "flow_is_measured_again": True}, E.OTHER_SHAPE),
        ({"flow_lent": False, "flow_handed": True, "flow_is_measured_again": True}, None),
        ({"other_is_cumulative": False}, E.LAST_WRITER_WINS),
    ),
)
def test_lost_update_after_a_loan(facts, expected):
    assert lost_update.excuse_for_a_loan(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        LOST | {"flow_is_reread": True, "flow_has_skipped_reread": True},
        ({"flow_has_skipped_reread": False}, E.OTHER_SHAPE),
        ({"flow_derived": False}, E.LAST_WRITER_WINS),
    ),
)
def test_lost_update_after_a_skipped_read(facts, expected):
    assert lost_update.excuse_for_a_skipped_read(case(**facts)) is expected


CHECKED = {"flow_governed": True, "first_seen": None, "then_token": OBJECT, "then_now": ANOTHER}
FLAG = {"flow_governed": True, "first_seen": False, "then_token": True, "then_now": True}
GONE = {"flow_governed": True, "first_seen": OBJECT, "then_op": Op.USE, "then_now": ABSENT, "other_op": Op.REMOVE}
PRESENT = CHECKED | {"first_seen": 1}
SWAPPED = GONE | {"then_op": Op.REMOVE, "then_now": ANOTHER, "other_op": Op.SET}
EMPTIED = GONE | {"first_extent": Extent.SHAPE, "first_seen": 1}
ROOM = {
    "flow_governed": True,
    "first_extent": Extent.SHAPE,
    "first_seen": 1,
    "then_op": Op.APPEND,
    "other_op": Op.APPEND,
}
CHOSEN = {"first_is_truth_test": True, "first_seen": 0, "flow_derived": True}
WAITER = ROOM | {"flow_governed": False, "flow_waited": True, "other_is_at_site_of_then": True}
COUNTED = {"first_extent": Extent.ITEM, "then_op": Op.SET, "then_is_cumulative": True, "other_adds": True}
RESTARTED = {"flow_awaited": True, "then_op": Op.SET, "first_seen": OBJECT, "then_now": ANOTHER, "then_token": 3j}
UNPACKED = {"then_stores_shared_result": True, "then_token": UNKNOWN, "other_is_at_site_of_then": True}
STOPPING = {"other_is_expected": True, "then_now": 2, "first_seen": OBJECT}
TAKEN_OUT = {"then_saves_old_value": True, "first_seen": 3j, "then_now": 4j, "then_token": None}
ADDED_TO = {"first_seen": 1, "then_now": 2, "then_token": 0, "other_adds": True}
COLLECTED = {"then_is_constant": True, "flow_is_seen_again": True, "other_adds": True}
DEBOUNCED = {"first_is_flag_test": True, "flow_has_only_waited": True, "other_adds": True}
ONLY_FOUND = {"first_is_test_for_none": True, "flow_is_seen_again": True, "flow_is_reread": True}
WORKED_OUT_ANEW = {"first_is_flag_test": True, "flow_is_reread": True, "other_adds": True}
KEPT_IN_PART = {"flow_is_reread": True, "first_is_truth_test": True}
TAKEN_LATE = {"then_leaves_it_empty": True, "flow_is_seen_again": True}
FOR_A_KEY = {
    "first_is_before_a_key": True,
    "then_is_keyed": True,
    "other_is_keyed": True,
    "other_has_key_of_then": False,
}
GROWN = {
    "flow_governed": True,
    "then_op": Op.UPDATE,
    "then_growth": 1,
    "then_takes_off_what_it_read": True,
    "other_adds": True,
}
ENOUGH, ROOMIER = {"flow_holds_for_more": True, "then_growth": 1}, {"flow_holds_for_less": True, "then_growth": -1}
FOUND = ROOM | {"first_extent": Extent.WHOLE, "then_op": Op.SET}
IN_ITS_ROUND = {"flow_is_per_item": True}
AT_ITS_KEY = IN_ITS_ROUND | {"other_op": Op.SET, "other_has_key_of_then": True}
PICKED = {"flow_has_tested_its_item": True, "flow_opens_its_round": True, "other_has_key_of_then": True}
RENEWED = PICKED | {"then_op": Op.REMOVE, "then_drops_the_item": True, "other_op": Op.SET}
AT_ANOTHER_KEY = IN_ITS_ROUND | {"other_op": Op.INSERT, "other_is_keyed": True}
FOUND_ANEW = IN_ITS_ROUND | {"other_moves_items": True, "then_is_at_a_fresh_index": True}
AT_AN_INDEX = {"flow_locates": True, "other_op": Op.SET, "other_is_keyed": True}
SAME_KEY = {"other_moves_items": False, "other_has_key_of_then": True, "other_op": Op.INSERT}
QUEUED = {"flow_queued": True, "first_seen": 1, "then_now": 2}


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        CHECKED,
        ({"first_role": Role.STORE}, E.OTHER_SHAPE),
        ({"first_is_only_passed_on": True}, E.OTHER_SHAPE),
        ({"then_op": Op.READ}, E.OTHER_SHAPE),
        ({"then_op": Op.ADVANCE}, E.OTHER_SHAPE),
        ({"flow_is_rechecked": True}, E.RECHECKED),
        ({"flow_has_suspended": False}, E.NO_SUSPENSION),
        ({"first_is_claimed": True}, E.CLAIMED),
        ({"first_is_own_object": True}, E.OWN_OBJECT),
        ({"first_is_own_object": True, "then_op": Op.UPDATE}, None),
        ({"then_is_tolerant": True}, E.TOLERANT),
        ({"then_saves_old_value": True}, None),
        ({"then_leaves_it_empty": True}, None),
        ({"then_saves_old_value": True, "then_leaves_it_empty": True}, E.TOLERANT),
        *((ADDED_TO | way, E.STILL_HOLDS) for way in (COLLECTED, DEBOUNCED, WORKED_OUT_ANEW, ONLY_FOUND)),
        *(
            (ADDED_TO | way | {fact: False}, None)
            for way in (COLLECTED, DEBOUNCED, WORKED_OUT_ANEW, ONLY_FOUND)
            for fact in way
        ),
        *((ADDED_TO | COLLECTED | {"then_now": now}, None) for now in (0, ABSENT, UNKNOWN)),
        (ADDED_TO | COLLECTED | {"first_seen": None}, None),
        (ADDED_TO | COLLECTED | {"then_op": Op.UPDATE}, None),
        (ADDED_TO | COLLECTED | {"flow_is_seen_again": False, "then_saves_old_value": True}, E.STILL_HOLDS),
        (ADDED_TO | DEBOUNCED | {"other_adds": False, "other_token": True}, E.STILL_HOLDS),
        (ADDED_TO | DEBOUNCED | {"first_seen": OBJECT}, None),
        (TAKEN_OUT, E.TOLERANT),
        (TAKEN_OUT | {"first_seen": ABSENT}, None),
        (TAKEN_OUT | {"then_now": None}, None),
        (TAKEN_OUT | {"then_token": OBJECT}, None),
        (TAKEN_OUT | {"then_saves_old_value": False}, None),
        (TAKEN_OUT | {"flow_awaited": True}, None),
        *((way | {"flow_was_sent": True}, None) for way in (TAKEN_OUT, ADDED_TO | COLLECTED)),
        ({"flow_is_found_again": True}, E.RECHECKED),
        ({"first_follows_own_update": True}, None),
        ({"first_follows_own_update": True, "then_is_cumulative": True}, E.RESERVED),
        ({"first_follows_own_update": True, "then_is_cumulative": True, "first_is_tested_at_once": True}, None),
        ({"then_counts_out": True}, None),
        ({"first_follows_own_update": True, "then_counts_out": True}, E.RESERVED),
        ({"then_stores_shared_result": True}, None),
        ({"then_stores_shared_result": True, "then_now": OBJECT}, E.SAME_RESULT),
        (UNPACKED, E.SAME_RESULT),
        (UNPACKED | {"then_token": OBJECT, "then_pairs_the_result": True}, E.SAME_RESULT),
        *((UNPACKED | change, None) for change in ({"then_token": OBJECT}, {"other_is_at_site_of_then": False})),
        (UNPACKED | {"then_stores_shared_result": False}, None),
        ({"flow_is_reread": True}, None),
        ({"flow_is_reread": True, "then_now": OBJECT}, E.SAME_OBJECT),
        (TAKEN_LATE | {"first_seen": 3j}, E.TOLERANT),
        *((TAKEN_LATE | {"first_seen": seen}, None) for seen in (None, ABSENT)),
        *((TAKEN_LATE | {"first_seen": 3j, fact: False}, None) for fact in TAKEN_LATE),
        ({"flow_reserved": True}, None),
        ({"flow_is_restored": True}, E.STILL_HOLDS),
        ({"then_is_cumulative": True}, None),
        ({"flow_reserved": True, "then_is_cumulative": True}, E.RESERVED),
        ({"flow_governed": False}, E.NOT_GOVERNED),
        ({"then_now": OBJECT, "flow_is_idle": True}, None),
        ({"then_now": OBJECT, "flow_is_idle": True, "then_is_constant": True}, E.SAME_CONSTANT),
        ({"first_seen": OBJECT}, None),
        (PUT_BACK, E.SAME_OBJECT),
    )
    + table(
        FLAG,
        ({"flow_is_idle": True}, E.SAME_CONSTANT),
        ({"flow_polled": True}, E.SAME_CONSTANT),
        ({"flow_polled": True, "flow_follows_from_its_loop": True}, E.SAME_CONSTANT),
        ({"flow_polled": True, "other_is_at_site_of_then": True}, E.SAME_CONSTANT),
        ({"flow_polled": True, "flow_follows_from_its_loop": True, "other_is_at_site_of_then": True}, None),
        ({"flow_polled": True, "flow_takes_a_job": True, "other_is_at_site_of_then": True}, None),
        ({"other_always_tidies_up": True, "flow_has_begun_its_work": True}, E.SAME_CONSTANT),
        *(({fact: True}, None) for fact in ("other_always_tidies_up", "flow_has_begun_its_work")),
        *(({fact: True}, E.SAME_CONSTANT) for fact in ("other_is_awaited", "other_is_expected")),
        ({"other_is_expected": True, "then_now": 2}, None),
        (STOPPING | {"other_token": None}, E.AWAITED_CHANGE),
        (STOPPING | {"other_token": None, "then_is_cumulative": True}, None),
        (STOPPING | {"other_token": None, "then_is_cumulative": True, "then_op": Op.INSERT}, E.AWAITED_CHANGE),
        (STOPPING | {"other_token": ANOTHER}, None),
        (STOPPING | {"other_token": ANOTHER, "other_is_constant": True}, E.AWAITED_CHANGE),
        (STOPPING | {"other_token": ANOTHER, "then_token": ANOTHER}, E.AWAITED_CHANGE),
        ({"other_may_be_own_work": True}, E.OWN_WORK),
        ({"then_notes_a_failure": True}, E.SAME_CONSTANT),
        ({"then_is_called_on_failure": True}, E.SAME_CONSTANT),
        ({"then_is_called_on_failure": True, "other_is_at_site_of_then": True}, None),
        ({"flow_is_idle": True, "then_now": 2}, None),
        ({"then_token": False}, E.AWAITED_CHANGE),
    )
    + table(
        GONE,
        ({"then_is_handled": True}, E.TOLERANT),
        ({"first_seen": ABSENT}, E.STILL_HOLDS),
        ({"first_seen": None}, E.STILL_HOLDS),
        ({"then_now": ANOTHER}, E.STILL_HOLDS),
        ({"then_now": UNKNOWN}, None),
        ({"then_now": UNKNOWN, "other_op": Op.SET}, E.STILL_HOLDS),
        ({"then_now": None}, E.STILL_HOLDS),
        ({"then_now": ANOTHER, "then_is_dereferenced": True}, E.STILL_HOLDS),
        ({"then_now": None, "then_is_dereferenced": True}, None),
        ({"then_now": None, "then_is_dereferenced": True, "then_is_handled": True}, E.TOLERANT),
    )
    + table(
        PRESENT,
        ({"first_is_membership_test": True}, E.STILL_HOLDS),
        ({"first_is_membership_test": True, "other_op": Op.UPDATE}, E.STILL_HOLDS),
        ({"first_is_membership_test": True, "other_op": Op.REMOVE}, None),
        ({"first_is_membership_test": True, "first_seen": ABSENT}, None),
        ({"first_is_membership_test": True, "first_seen": UNKNOWN}, None),
    )
    + table(
        GROWN | {"then_takes_off_what_it_read": False},
        (GROWN, E.STILL_HOLDS),
        *((GROWN | {"then_growth": growth}, None) for growth in (0, -1)),
        (GROWN | {"other_adds": False}, None),
    )
    + table(
        {"flow_governed": True, "then_op": Op.UPDATE, "then_is_cumulative": True},
        (ENOUGH, E.STILL_HOLDS),
        (ROOMIER, E.STILL_HOLDS),
        *((facts | {fact: 0}, None) for facts in (ENOUGH, ROOMIER) for fact in facts),
        (ENOUGH | {"then_is_cumulative": False}, None),
        (ENOUGH | {"other_moves_items": True}, None),
    )
    + table(SWAPPED, ({"first_is_membership_test": True}, E.STILL_HOLDS), ({"then_now": OBJECT}, E.STILL_HOLDS))
    + table(
        EMPTIED,
        ({"first_seen": 0}, E.STILL_HOLDS),
        ({"other_op": Op.APPEND}, E.STILL_HOLDS),
        ({"then_now": UNKNOWN}, E.STILL_HOLDS),
    )
    + table(
        ROOM,
        ({"first_is_truth_test": True}, E.STILL_HOLDS),
        ({"first_is_test_for_zero": True}, E.STILL_HOLDS),
        ({"first_is_truth_test": True, "first_seen": 0}, None),
        (CHOSEN, E.GIVES_BACK),
        (CHOSEN | {"first_is_truth_test": False, "first_is_test_for_zero": True}, E.GIVES_BACK),
        (CHOSEN | {"first_is_truth_test": False}, None),
        (CHOSEN | {"first_extent": Extent.ITEM}, None),
        (CHOSEN | {"then_op": Op.SET}, None),
        ({"then_is_on_cancellation": True, "then_notes_a_failure": True}, E.GIVES_BACK),
        ({"then_is_on_cancellation": True, "then_is_called_on_failure": True}, E.GIVES_BACK),
        ({"then_is_on_cancellation": True}, None),
        ({"then_notes_a_failure": True}, None),
        (FOR_A_KEY, E.OTHER_KEY),
        *((FOR_A_KEY | {fact: not value}, None) for fact, value in FOR_A_KEY.items()),
        ({"then_finds_the_same_size": True}, E.STILL_HOLDS),
        ({"then_finds_the_same_size": True, "then_op": Op.CLEAR}, None),
        ({"other_op": Op.REMOVE}, E.STILL_HOLDS),
        ({"then_op": Op.REPLACE}, None),
        (KEPT_IN_PART | {"then_op": Op.REPLACE}, E.STILL_HOLDS),
        ({"first_is_of_the_end": True}, E.OTHER_SHAPE),
        ({"then_op": Op.REPLACE, "flow_is_reread": True}, None),
        ({"then_op": Op.REPLACE, "flow_is_reread": True, "then_keeps_the_tail": True}, E.STILL_HOLDS),
        (
            {"then_op": Op.REPLACE, "flow_is_reread": True, "then_keeps_the_tail": True, "first_extent": Extent.WHOLE},
            None,
        ),
        *((KEPT_IN_PART | {"then_op": Op.REPLACE, fact: False}, None) for fact in KEPT_IN_PART),
        (KEPT_IN_PART | {"then_op": Op.REPLACE, "other_moves_items": True}, None),
        ({"other_op": Op.REMOVE, "then_op": Op.REPLACE}, E.STILL_HOLDS),
        ({"other_op": Op.REMOVE, "then_op": Op.REPLACE, "flow_is_reread": True}, None),
        ({"other_op": Op.REMOVE, "first_extent": Extent.WHOLE}, None),
        ({"other_op": Op.REMOVE, "first_extent": Extent.WHOLE, "then_op": Op.CLEAR}, E.STILL_HOLDS),
        ({"then_op": Op.CLEAR, "first_is_truth_test": True}, None),
        ({"then_op": Op.CLEAR, "first_seen": 0}, E.STILL_HOLDS),
    )
    + table(
        FOUND,
        ({"flow_locates": True}, E.OTHER_KEY),
        ({"flow_locates": True, "then_op": Op.APPEND}, None),
        ({"flow_locates": True, "other_moves_items": True}, None),
        (AT_AN_INDEX, E.OTHER_KEY),
        (AT_AN_INDEX | {"other_op": Op.INSERT}, None),
        (AT_AN_INDEX | {"other_is_keyed": False}, None),
        (AT_AN_INDEX | {"other_has_key_of_then": True}, None),
        (IN_ITS_ROUND, E.OTHER_KEY),
        *((IN_ITS_ROUND | {fact: False}, None) for fact in IN_ITS_ROUND),
        (AT_ANOTHER_KEY, E.OTHER_KEY),
        (AT_ANOTHER_KEY | {"other_has_key_of_then": True}, None),
        (IN_ITS_ROUND | {"other_moves_items": True}, None),
        (AT_ITS_KEY, E.STILL_HOLDS),
        (AT_ITS_KEY | {"flow_is_per_item": False}, None),
        (AT_ITS_KEY | {"flow_has_tested_its_item": True}, None),
        ({"flow_has_tested_its_item_anew": True}, E.RECHECKED),
        (RENEWED, None),
        *((RENEWED | {fact: False}, E.STILL_HOLDS) for fact in PICKED),
        (RENEWED | {"other_op": Op.APPEND}, E.STILL_HOLDS),
        (RENEWED | {"then_drops_the_item": False}, E.STILL_HOLDS),
        (RENEWED | {"first_extent": Extent.SHAPE}, E.STILL_HOLDS),
        (FOUND_ANEW, E.OTHER_KEY),
        (FOUND_ANEW | {"flow_is_per_item": False}, None),
    )
    + table(
        WAITER,
        ({"flow_waited": False}, E.NOT_GOVERNED),
        (COUNTED, None),
        (COUNTED | {"then_is_cumulative": False}, E.NOT_GOVERNED),
        (COUNTED | {"other_adds": False}, E.NOT_GOVERNED),
        (COUNTED | {"first_extent": Extent.WHOLE}, E.NOT_GOVERNED),
        ({"first_seen": True}, E.NOT_GOVERNED),
        ({"first_is_truth_test": True}, E.NOT_GOVERNED),
        ({"then_op": Op.SET}, E.NOT_GOVERNED),
        ({"then_op": Op.REMOVE}, E.NOT_GOVERNED),
        (COUNTED | {"then_op": Op.REPLACE}, E.NOT_GOVERNED),
        (RESTARTED, None),
        (RESTARTED | {"then_op": Op.INSERT}, E.NOT_GOVERNED),
        (RESTARTED | {"flow_awaited": False}, E.NOT_GOVERNED),
        ({"first_is_test_for_zero": True}, None),
        *((RESTARTED | {"then_token": token}, E.NOT_GOVERNED) for token in (None, ANOTHER)),
        (RESTARTED | {"then_token": OBJECT}, None),
        (RESTARTED | {"then_now": OBJECT}, E.NOT_GOVERNED),
        ({"other_is_at_site_of_then": False}, E.NOT_GOVERNED),
    )
    + table(
        QUEUED,
        ({"flow_queued": False}, E.NOT_GOVERNED),
        ({"then_now": 1}, E.NOT_GOVERNED),
        ({"then_op": Op.UPDATE}, E.NOT_GOVERNED),
        ({"first_extent": Extent.WHOLE}, E.NOT_GOVERNED),
    ),
)
def test_check_then_act(facts, expected):
    assert check_then_act.excuse(case(**facts)) is expected


IN_A_LATER_ROUND = {"flow_opens_its_round": True, "other_has_key_of_then": True}


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        FOUND | IN_A_LATER_ROUND | {"first_is_claimed": True},
        *(({fact: False}, E.OTHER_SHAPE) for fact in IN_A_LATER_ROUND),
        *(({"then_op": op}, None) for op in (Op.UPDATE, Op.INSERT)),
        (RENEWED, None),
        (RENEWED | {"other_op": Op.REMOVE, "then_now": ABSENT}, E.OTHER_SHAPE),
        ({"flow_governed": False}, E.NOT_GOVERNED),
    ),
)
def test_check_then_act_in_a_later_round(facts, expected):
    assert check_then_act.excuse_for_a_later_round(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        FOUND | {"first_seen": 0, "then_op": Op.REPLACE},
        *(({"first_seen": seen}, E.OTHER_SHAPE) for seen in (1, False, None)),
        ({"other_op": Op.INSERT}, None),
        ({"other_op": Op.UPDATE}, E.OTHER_SHAPE),
        ({"other_op": Op.UPDATE, "other_adds": True}, None),
        ({"flow_expects_more": True}, E.AWAITED_CHANGE),
        ({"then_is_tolerant": True}, None),
        ({"flow_is_rechecked": True}, E.RECHECKED),
    ),
)
def test_the_deletion_of_an_object_that_was_unused(facts, expected):
    assert check_then_act.excuse_for_an_owner(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        {"flow_locates": True, "other_moves_items": True},
        ({"first_role": Role.ITERATION}, E.OTHER_SHAPE),
        ({"flow_locates": False}, E.OTHER_SHAPE),
        ({"then_now": ABSENT}, E.OTHER_SHAPE),
        ({"flow_is_rechecked": True}, E.RECHECKED),
        ({"flow_is_found_again": True}, None),
        (SAME_KEY | {"flow_is_found_again": True}, E.RECHECKED),
        ({"flow_has_suspended": False}, E.NO_SUSPENSION),
        ({"first_is_claimed": True}, E.CLAIMED),
        ({"first_is_claimed": True, "first_extent": Extent.WHOLE}, None),
        ({"other_moves_items": False}, E.STILL_HOLDS),
        ({"other_is_further_on": True}, E.STILL_HOLDS),
        (SAME_KEY, None),
        (SAME_KEY | {"first_is_claimed": True, "first_extent": Extent.WHOLE}, E.CLAIMED),
        ({"flow_waited": True}, E.AWAITED_CHANGE),
        ({"flow_waited": True, "first_extent": Extent.WHOLE}, None),
        (SAME_KEY | {"other_has_key_of_then": False}, E.STILL_HOLDS),
        (SAME_KEY | {"then_op": Op.REMOVE}, E.STILL_HOLDS),
        (SAME_KEY | {"other_op": Op.SET}, E.STILL_HOLDS),
        (SAME_KEY | {"other_op": Op.SET, "first_is_search": True}, None),
        ({"first_seen": 1, "then_now": 1}, E.STILL_HOLDS),
        ({"first_seen": 1, "then_now": 1, "first_extent": Extent.WHOLE}, None),
    ),
)
def test_a_position_that_is_out_of_date(facts, expected):
    assert check_then_act.excuse_for_a_position(case(**facts)) is expected


AS_A_TWIN = [
    ({"first_role": Role.STORE}, E.OTHER_SHAPE),
    ({"other_is_at_site_of_then": False}, E.OTHER_SHAPE),
    ({"then_op": Op.SET}, E.OTHER_SHAPE),
    ({"flow_is_rechecked": True}, E.RECHECKED),
    ({"flow_has_suspended": False}, E.NO_SUSPENSION),
    ({"first_is_claimed": True}, E.CLAIMED),
]
APPENDED = {"then_op": Op.APPEND, "other_is_at_site_of_then": True}


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        APPENDED | {"first_is_of_the_end": True, "first_is_ranked": True, "flow_governed": True},
        *AS_A_TWIN,
        ({"flow_governed": False}, E.OTHER_SHAPE),
        ({"flow_governed": False, "flow_is_direct": True}, E.OTHER_SHAPE),
        ({"first_is_of_the_end": False, "first_gives_next_number": True}, E.OTHER_SHAPE),
        ({"then_is_tolerant": True}, E.TOLERANT),
        ({"then_is_at_a_fresh_index": True}, E.TOLERANT),
        ({"first_is_ranked": False}, E.OTHER_SHAPE),
        ({"first_is_ranked": False, "other_has_key_of_then": True}, None),
    )
    + table(
        APPENDED | {"first_gives_next_number": True, "flow_is_direct": True},
        ({"first_gives_next_number": False}, E.OTHER_SHAPE),
        ({"flow_is_direct": False}, E.OTHER_SHAPE),
        ({"flow_is_reread": True}, E.OTHER_SHAPE),
    ),
)
def test_two_successors_of_one_item(facts, expected):
    assert check_then_act.excuse_for_a_successor(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        {"then_op": Op.CLEAR, "then_clears_what_it_sent": True, "other_is_at_site_of_then": True}
        | {"first_extent": Extent.WHOLE, "first_seen": 1, "flow_handed": True},
        *AS_A_TWIN,
        ({"then_is_tolerant": True}, None),
        ({"then_clears_what_it_sent": False}, E.OTHER_SHAPE),
        ({"first_extent": Extent.SHAPE}, E.OTHER_SHAPE),
        ({"first_seen": 0}, E.OTHER_SHAPE),
        ({"flow_handed": False}, E.OTHER_SHAPE),
        ({"other_is_reported": True}, E.OTHER_SHAPE),
    ),
)
def test_a_second_flush(facts, expected):
    assert check_then_act.excuse_for_a_second_flush(case(**facts)) is expected


def test_no_rule_blames_a_shape_that_the_fast_path_keeps_from_the_judge():
    dice, tokens = random.Random(1), [ABSENT, UNKNOWN, None, 0, 1, OBJECT]

    def any_like(value):
        choices = {bool: [True, False], int: [-1, 0, 1], type(UNKNOWN): tokens}
        return dice.choice(choices.get(type(value)) or list(type(value)))

    kept_from_it = 0
    for _ in range(20_000):
        parts = case()._asdict().items()
        facts = {f"{name}_{field}": any_like(value) for name, part in parts for field, value in part._asdict().items()}
        first, _, then, _ = made = case(
            **facts | dict.fromkeys(["flow_cuts", "flow_locates", "flow_opens_its_round"], False)
        )
        if not has_a_shape(first.role, first.extent, first.is_claimed, then.op, then.is_tolerant, then.now):
            kept_from_it += 1
            assert verdict(made) is None, facts
    assert kept_from_it > 2000


CLOBBERED = {
    "first_role": Role.STORE,
    "first_seen": 1,
    "other_is_twin": True,
    "other_token": 2,
    "then_op": Op.READ,
    "then_now": 2,
}
REMOVED = CLOBBERED | {"other_is_twin": False, "other_op": Op.REMOVE, "then_now": ABSENT}


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        CLOBBERED,
        ({"first_role": Role.READ}, E.OTHER_SHAPE),
        ({"first_had_read": True}, E.OTHER_SHAPE),
        ({"then_op": Op.SET}, E.OTHER_SHAPE),
        *(({"then_op": op}, None) for op in (Op.USE, Op.REMOVE, Op.UPDATE)),
        ({"flow_is_rechecked": True}, E.RECHECKED),
        ({"first_is_construction": True}, E.CONSTRUCTION),
        ({"then_is_tolerant": True}, E.TOLERANT),
        ({"then_is_in_later_call": True}, E.LEFT_FOR_ANY_CALL),
        ({"other_is_message": True}, E.MESSAGE),
        ({"other_is_twin": False}, E.MESSAGE),
        ({"other_has_another_caller": True}, None),
        ({"first_seen": False}, None),
        ({"first_seen": False, "other_has_another_caller": True}, E.MESSAGE),
        ({"first_is_memo": True}, E.LEFT_FOR_ANY_CALL),
        ({"then_now": ABSENT}, E.OTHER_SHAPE),
        ({"then_now": 1}, E.SAME_VALUE),
        ({"other_token": 1}, E.SAME_VALUE),
        ({"then_is_tested": True}, E.ONLY_COMPARED),
        ({"then_is_tested": True, "then_tests_own_flag": True}, None),
    )
    + table(
        REMOVED,
        ({"then_is_handled": True}, E.TOLERANT),
        ({"then_now": UNKNOWN}, None),
        ({"then_now": 3}, E.STILL_HOLDS),
    ),
)
def test_clobbered_write(facts, expected):
    assert clobbered_write.excuse(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "is_taken_over", "expected"),
    [
        (CLOBBERED, False, None),
        (CLOBBERED, True, E.MESSAGE),
        (REMOVED, False, E.OTHER_SHAPE),
        (CLOBBERED | {"other_is_twin": False}, False, E.MESSAGE),
    ],
)
def test_a_wait_in_vain(facts, is_taken_over, expected):
    assert clobbered_write.excuse_for_a_wait(case(**facts), is_taken_over) is expected


@pytest.mark.parametrize(
    ("facts", "is_a_timeout", "expected"),
    [
        ({}, False, None),
        ({}, True, E.UNRELATED),
        ({"op": Op.INSERT}, False, None),
        ({"op": Op.REMOVE}, False, E.OTHER_SHAPE),
        ({"is_under_the_same_check": False}, False, E.OTHER_SHAPE),
        ({"changes_it": False}, False, E.STILL_HOLDS),
        ({"has_looked_again": True}, False, E.RECHECKED),
    ],
)
def test_the_loser_of_a_check(facts, is_a_timeout, expected):
    assert loser.excuse(loser.Winner(**facts), is_a_timeout) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        {"first_role": Role.ITERATION, "then_op": Op.ADVANCE, "other_op": Op.APPEND},
        ({"first_role": Role.READ}, E.OTHER_SHAPE),
        ({"then_op": Op.READ}, E.OTHER_SHAPE),
        *(({"other_op": op}, None) for op in (Op.INSERT, Op.REMOVE, Op.CLEAR, Op.REORDER)),
        ({"other_op": Op.SET}, E.SAME_ITEMS),
        ({"other_op": Op.SET, "other_changed_size": True}, None),
        ({"other_op": Op.REMOVE, "other_has_failed": True}, Excuse.SAME_ITEMS),
    ),
)
def test_mutated_during_iteration(facts, expected):
    assert mutated_during_iteration.excuse(case(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    table(
        {"failure": Failure.MISSING, "seen": ABSENT, "op": Op.REMOVE},
        ({"is_on_purpose": True}, E.ON_PURPOSE),
        ({"is_handled": True}, E.HANDLED),
        ({"is_by_awaited_child": True}, E.MESSAGE),
        ({"is_on_an_outcome": True}, E.MESSAGE),
        ({"is_on_an_outcome": True, "is_half_done": True}, None),
        ({"is_during_call": False}, E.EARLIER),
        ({"is_during_call": False, "is_half_done": True}, None),
        ({"rests_on_it": False}, E.UNRELATED),
        ({"seen": UNKNOWN}, None),
        ({"seen": 1}, E.UNRELATED),
        ({"seen": None}, E.UNRELATED),
        ({"op": Op.SET}, E.UNRELATED),
        ({"op": Op.REPLACE, "seen": OBJECT}, None),
        ({"seen": 0}, None),
        ({"failure": Failure.EMPTY}, E.UNRELATED),
        ({"failure": Failure.EMPTY, "seen": 0}, None),
        ({"failure": Failure.EMPTY, "seen": 0, "op": Op.SET}, E.UNRELATED),
        ({"failure": Failure.NONE}, None),
        ({"failure": Failure.NONE, "op": Op.SET, "seen": None}, None),
        ({"failure": Failure.NONE, "op": Op.SET, "seen": 1}, E.UNRELATED),
        ({"failure": Failure.ASSERTION, "op": Op.SET, "seen": 1}, None),
    ),
)
def test_failed_use(facts, expected):
    assert failed_use.excuse(FailedUse(**facts)) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, Effect.FEEDS),
        ({"is_branched": True}, Effect.RECHECKS),
        ({"was_passed_on": True}, Effect.RECHECKS),
        ({"is_branched": True, "only_finds_the_end": True}, Effect.NONE),
        ({"was_passed_on": True, "first": Extent.WHOLE, "second": Extent.SHAPE}, Effect.FEEDS),
        ({"ignores_the_value": True}, Effect.FEEDS),
        ({"ignores_the_value": True, "is_branched": True}, Effect.FINDS),
        ({"is_branched": True, "role": Role.ITERATION}, Effect.NONE),
        ({"role": Role.STORE}, Effect.NONE),
        ({"role": Role.STORE, "is_branched": True}, Effect.RECHECKS),
        ({"role": Role.STORE, "is_branched": True, "ignores_the_value": True}, Effect.NONE),
        ({"role": Role.STORE, "is_tolerant": True}, Effect.RECHECKS),
        ({"gave_index": True, "is_branched": True}, Effect.RECHECKS),
        ({"gave_index": True, "is_branched": True, "second": Extent.SHAPE}, Effect.FINDS),
        ({"gave_position": True}, Effect.NONE),
        ({"gave_position": True, "is_branched": True}, Effect.RECHECKS),
        ({"gave_position": True, "is_branched": True, "second": Extent.SHAPE}, Effect.NONE),
        ({"is_branched": True, "first": Extent.SHAPE}, Effect.NONE),
        ({"second": Extent.SHAPE}, Effect.NONE),
        ({"second": Extent.SHAPE, "is_branched": True}, Effect.RECHECKS),
        ({"second": Extent.SHAPE, "first": Extent.WHOLE}, Effect.FEEDS),
        ({"second": Extent.WHOLE}, Effect.FEEDS),
        ({"is_branched": True, "first": Extent.SHAPE, "second": Extent.SHAPE}, Effect.RECHECKS),
        ({"is_branched": True, "first": Extent.WHOLE}, Effect.FEEDS),
        ({"is_branched": True, "first": Extent.WHOLE, "second": Extent.WHOLE}, Effect.RECHECKS),
    ],
    ids=str,
)
def test_recheck(facts, expected):
    assert effect(Reread(**facts)) is expected


CACHE = {"governed": True, "was_missing": True, "is_same_value": True, "is_used_as_cache": True}
ZEROED = {"handed": True, "resets_a_count": True, "other": Change.COMPUTE}
TAKEN = {"mine": Change.DELETE, "handed": True, "other": Change.INSERT}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, E.LAST_WRITER_WINS),
        ({"derived": True}, Kind.LOST_UPDATE),
        ({"derived": True, "is_unchanged": True}, E.UNCHANGED),
        ({"derived": True, "is_conditional": True}, E.CONDITIONAL),
        ({"derived": True, "mine": Change.COMPUTE}, E.SERVER_COMPUTES),
        ({"derived": True, "mine": Change.INSERT}, E.LAST_WRITER_WINS),
        (TAKEN, Kind.LOST_UPDATE),
        (TAKEN | {"other": Change.COMPUTE}, Kind.LOST_UPDATE),
        (TAKEN | {"other": Change.SET}, E.LAST_WRITER_WINS),
        (TAKEN | {"handed": False}, E.LAST_WRITER_WINS),
        ({"derived": True, "is_locked": True}, E.LOCKED),
        (ZEROED, Kind.LOST_UPDATE),
        (ZEROED | {"handed": False}, E.LAST_WRITER_WINS),
        (ZEROED | {"resets_a_count": False}, E.LAST_WRITER_WINS),
        (ZEROED | {"other": Change.SET}, E.LAST_WRITER_WINS),
        ({"governed": True}, Kind.CHECK_THEN_ACT),
        ({"governed": True, "other": Change.DELETE}, E.STILL_HOLDS),
        ({"governed": True, "is_handled": True}, Kind.CHECK_THEN_ACT),
        ({"governed": True, "is_refused": True}, Kind.CHECK_THEN_ACT),
        ({"governed": True, "is_refused": True, "is_handled": True}, E.HANDLED),
        ({"governed": True, "is_still_there": True}, E.STILL_HOLDS),
        ({"mine": Change.INSERT, "takes_the_same_number": True}, E.LAST_WRITER_WINS),
        ({"mine": Change.INSERT, "takes_the_same_number": True, "derived": True}, Kind.CHECK_THEN_ACT),
        ({"governed": True, "is_checked_again": True}, E.RECHECKED),
        ({"derived": True, "is_checked_again": True}, Kind.LOST_UPDATE),
        ({"governed": True, "is_idle": True}, Kind.CHECK_THEN_ACT),
        ({"governed": True, "is_idle": True, "is_same_value": True}, E.SAME_CONSTANT),
        ({"governed": True, "is_idle": True, "only_spares_it": True}, E.LAST_WRITER_WINS),
        ({"governed": True, "only_spares_it": True}, Kind.CHECK_THEN_ACT),
        (CACHE, E.SAME_VALUE),
        *(
            (CACHE | {name: False}, Kind.CHECK_THEN_ACT)
            for name in ("was_missing", "is_same_value", "is_used_as_cache")
        ),
    ],
    ids=str,
)
def test_stores(facts, expected):
    assert stores.verdict(StoreCase(**facts)) is expected


NAN = float("nan")


@pytest.mark.parametrize(
    ("old", "new", "are_same"),
    [(1, 1.0, True), (NAN, NAN, True), (1, 2, False), (1, UNKNOWN, None), (UNKNOWN, 1, None), (UNKNOWN, UNKNOWN, None)],
)
def test_what_is_known_of_two_values(old, new, are_same):
    assert (agree(old, new), differ(old, new)) == (are_same is True, are_same is False)


@pytest.mark.parametrize(("token", "expected"), [(None, True), ("", True), (OBJECT, False), (ABSENT, False)])
def test_neither_an_object_nor_a_missing_value_is_a_scalar(token, expected):
    assert is_scalar(token) is expected


def test_the_earliest_kind_wins():
    assert verdict(case(**CHECKED, **LOST)) is Kind.LOST_UPDATE
    assert verdict(case(**CHECKED)) is Kind.CHECK_THEN_ACT
    assert verdict(case()) is None
