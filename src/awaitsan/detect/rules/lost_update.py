"""The task overwrites another actor's write, because of what it read before that write."""

from awaitsan.analysis import flags
from awaitsan.detect.events import ANY, OVERWRITES, Event, Op, Relation
from awaitsan.detect.table import READ, SHAPE, WHOLE, Window
from awaitsan.detect.values import Token


def applies(window: Window, relation: Relation, then: Event, other: Event, now: Token) -> bool:
    if relation.cuts and other.moves_items:
        return window.cell.key is WHOLE or window.cell.key is SHAPE  # the position names another item now
    if window.role != READ or then.is_tolerant or not _overwrites(window, then, other):
        return False
    if then.site.flags & flags.FRESH or relation.reread_at > other.tick:
        return False
    if relation.derived and then.op is not Op.REMOVE:
        return True
    reports_then_resets = relation.handed and not window.claimed and not then.site.flags & flags.SAVED
    return reports_then_resets and other.is_cumulative


def _overwrites(window: Window, then: Event, other: Event) -> bool:
    read_whole = window.cell.key is WHOLE or window.cell.key is SHAPE
    if then.op is Op.REMOVE:
        return not read_whole and then.site.label == ""  # `del`; what `pop` takes is not lost
    if then.op not in OVERWRITES:
        return False
    if read_whole and then.key is not ANY:
        return other.key == then.key or (other.key is ANY and other.op in (Op.REMOVE, Op.REORDER))
    return True
