"""Which harm and which cure a case gets. Each fact that is given for one is needed for it."""

import pytest
from cases import ANOTHER, OBJECT, case

from awaitsan.finding import Harm, Kind
from awaitsan.report.wording import CURES
from awaitsan.rules.advice import Scene, cure_for, harm_of
from awaitsan.rules.case import ABSENT, Op

LOST, CHECKED, CLOBBERED = Kind.LOST_UPDATE, Kind.CHECK_THEN_ACT, Kind.CLOBBERED_WRITE
DERIVED = {"flow_derived": True}
TWICE = {"first_seen": None, "other_is_at_site_of_then": True}
QUEUED = {"has_only_queued": True}
SAME_CODE = {"other_is_at_site_of_then": True, "is_by_the_same_code": True}
PUT_BACK = DERIVED | {"first_is_claimed": True, "first_seen": 1, "then_token": 1}
WAITED = {"flow_waited": True, "first_seen": 3}
REPLACED = {"first_seen": OBJECT, "then_now": ANOTHER}
BOTH_MADE_ONE = {"first_seen": None, "other_token": OBJECT, "then_token": ANOTHER}


def cure(kind, facts):
    scene = {name: value for name, value in facts.items() if name in Scene._fields}
    return cure_for(kind, case(**{name: facts[name] for name in facts.keys() - scene.keys()}), Scene(**scene))


@pytest.mark.parametrize(
    ("kind", "facts", "expected"),
    [
        (LOST, {"first_is_on_thread": True}, "thread"),
        (LOST, {"flow_cuts": True, "other_moves_items": True}, "cut"),
        (LOST, {"flow_cuts": True}, ""),
        (LOST, {}, "reset"),
        (LOST, {"flow_is_per_item": True}, "reset-each"),
        (LOST, TWICE, "once"),
        (LOST, PUT_BACK | {"then_notes_a_failure": True, "other_is_cumulative": True}, "undo"),
        (LOST, PUT_BACK | {"other_is_twin": True}, "restore"),
        (LOST, PUT_BACK | SAME_CODE, "restore"),
        (LOST, DERIVED | {"flow_governed": True}, "checked"),
        (LOST, DERIVED | {"flow_handed": True}, "used"),
        (LOST, DERIVED | {"other_is_on_thread": True}, "by-thread"),
        (LOST, DERIVED | {"is_by_a_callback": True}, "no-lock"),
        (LOST, DERIVED | {"is_under_a_lock": True}, "other-lock"),
        (CHECKED, QUEUED | {"is_under_a_later_lock": True}, "late-lock"),
        (CHECKED, QUEUED | {"flow_lent": True}, "used"),
        (CHECKED, {"then_clears_what_it_sent": True, "other_is_at_site_of_then": True}, "sent-twice"),
        (CHECKED, {"then_op": Op.APPEND, "first_gives_next_number": True, "flow_is_direct": True}, "same-successor"),
        (CHECKED, {"flow_locates": True, "other_moves_items": True}, "position"),
        (CHECKED, {"flow_locates": True}, "same-place"),
        (CHECKED, {"then_leaves_it_empty": True, "other_op": Op.APPEND}, "dropped"),
        (CHECKED, {"then_is_constant": True, "first_seen": False, "other_token": False}, "set-first"),
        (CHECKED, WAITED, "wait-again"),
        (CHECKED, WAITED | {"first_seen": 0, "other_adds": True}, "once"),
        (LOST, DERIVED | SAME_CODE | {"is_under_a_lock": True}, "two-locks"),
        (CHECKED, {"flow_is_idle": True}, ""),
        (CHECKED, {"then_op": Op.REMOVE}, ""),
        (CHECKED, REPLACED | {"then_token": None}, "replaced"),
        (CHECKED, REPLACED | {"then_op": Op.REMOVE}, "replaced"),
        (CHECKED, {"first_seen": True, "other_token": True, "then_token": False}, "set-again"),
        (CHECKED, BOTH_MADE_ONE, "once"),
        (CLOBBERED, {"other_op": Op.REMOVE}, "deleted"),
        (CLOBBERED, {"is_first_under_a_check": True, "first_seen": OBJECT}, "own-or-shared"),
    ],
    ids=str,
)
def test_each_fact_is_needed_for_the_cure(kind, facts, expected):
    assert cure(kind, facts) == expected
    assert not expected or expected in CURES
    for name in facts:
        assert cure(kind, {other: value for other, value in facts.items() if other != name}) != expected, name


@pytest.mark.parametrize(
    ("kind", "facts", "expected"),
    [
        (Kind.MUTATED_DURING_ITERATION, {"other_op": Op.REMOVE}, ""),
        (LOST, DERIVED | {"flow_handed": True, "is_by_a_callback": True}, "no-lock"),
        (LOST, DERIVED | TWICE | {"flow_governed": True, "tests_a_limit": True}, "checked"),
        (LOST, DERIVED | TWICE, ""),
        (LOST, DERIVED | TWICE | {"flow_governed": True}, "once"),
        (LOST, DERIVED | TWICE | {"first_is_flag_test": True}, "once"),
        (LOST, {"is_by_a_callback": True}, "reset"),
        (LOST, {"is_under_a_lock": True}, "reset"),
        (CHECKED, BOTH_MADE_ONE | {"is_by_a_callback": True}, "once"),
        (CHECKED, SAME_CODE | {"flow_is_idle": True}, "both"),
        (CHECKED, {"is_by_the_same_code": True, "flow_is_idle": True}, ""),
        (CHECKED, {"other_is_at_site_of_then": True, "flow_is_idle": True}, ""),
        (CHECKED, {"is_under_a_lock": True, "flow_waited": True}, "both"),
        (CHECKED, QUEUED | {"flow_locates": True}, "same-place"),
        (CHECKED, QUEUED | {"flow_lent": True, "flow_governed": True}, ""),
        (CHECKED, {"flow_locates": True, "flow_governed": True}, "both"),
        (CHECKED, {"flow_locates": True, "flow_governed": True, "other_moves_items": True}, "position"),
        (CHECKED, WAITED | {"flow_governed": True}, "both"),
        (CHECKED, WAITED | {"other_adds": True}, "wait-again"),
        (CHECKED, SAME_CODE | TWICE, ""),
    ],
    ids=str,
)
def test_one_fact_may_outweigh_another(kind, facts, expected):
    assert cure(kind, facts) == expected


@pytest.mark.parametrize(
    ("kind", "facts", "expected"),
    [
        (LOST, {}, Harm.LOST),
        (LOST, {"then_now": ABSENT}, Harm.LOST),
        (CHECKED, {"then_op": Op.REMOVE, "then_now": ABSENT}, Harm.ERROR),
        (CHECKED, {"then_op": Op.USE, "then_now": None, "then_is_dereferenced": True}, Harm.ERROR),
        (CHECKED, {"then_op": Op.USE, "then_now": None}, None),
        (CHECKED, {"then_op": Op.USE, "then_is_dereferenced": True}, None),
        (CHECKED, TWICE, Harm.REPEATED),
        (CHECKED, TWICE | {"first_seen": ABSENT}, Harm.REPEATED),
        (CHECKED, TWICE | {"then_op": Op.APPEND}, None),
        (CHECKED, TWICE | {"flow_is_idle": True}, None),
        (CLOBBERED, TWICE, None),
    ],
    ids=str,
)
def test_the_harm(kind, facts, expected):
    assert harm_of(kind, case(**facts)) is expected
