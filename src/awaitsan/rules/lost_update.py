"""The task overwrites another actor's write, because of what it read before that write."""

from awaitsan.rules.case import OVERWRITES, Case, Excuse, Extent, Role


def excuse(case: Case) -> Excuse | None:
    first, other, then, flow = case
    if first.role is not Role.READ:
        return Excuse.OTHER_SHAPE
    if flow.is_rechecked:
        return Excuse.RECHECKED
    if not (flow.has_suspended or first.is_on_thread or other.is_on_thread):
        return Excuse.NO_SUSPENSION
    is_whole = first.extent is not Extent.ITEM
    if flow.cuts and other.moves_items and is_whole:
        return None  # the position names another item now
    if then.is_tolerant:
        return Excuse.TOLERANT
    # What `pop` takes is not lost.
    if then.op not in OVERWRITES and (is_whole or not then.is_del):
        return Excuse.OTHER_SHAPE
    moved_any_item = not other.is_keyed and other.moves_items
    if is_whole and then.is_keyed and not other.has_key_of_then and not moved_any_item:
        return Excuse.OTHER_KEY
    if flow.is_reread:
        return Excuse.FRESH_READ
    if flow.derived and not then.is_del:
        return None
    reports_then_resets = flow.handed and other.is_cumulative and not first.is_claimed and not then.saves_old_value
    return None if reports_then_resets else Excuse.LAST_WRITER_WINS
