"""The task goes on through a container that another actor has added to, taken from or reordered."""

from awaitsan.detect.events import STRUCTURAL, Event, Op, Relation
from awaitsan.detect.table import ITERATION, Window
from awaitsan.detect.values import UNKNOWN, Token


def applies(window: Window, relation: Relation, then: Event, other: Event, now: Token) -> bool:
    if window.role != ITERATION or then.op is not Op.ADVANCE:
        return False
    # With a key that cannot be looked up safely, only the size tells a new item from a replaced value.
    return other.op in STRUCTURAL or (other.before is UNKNOWN and then.size != other.size)
