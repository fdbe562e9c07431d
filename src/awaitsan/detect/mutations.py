"""Turns each way of changing a built-in container into a write on the right locations."""

from types import FrameType
from typing import Any

from awaitsan.analysis import flags, vocabulary
from awaitsan.backends.actors import current
from awaitsan.detect import judge
from awaitsan.detect.events import ANY, STRUCTURAL, Event, Op
from awaitsan.detect.live import live
from awaitsan.detect.sites import Site
from awaitsan.detect.table import MEMBER, SHAPE, WHOLE, Box, Cell, find_box
from awaitsan.detect.values import ABSENT, UNKNOWN, Token, base_of, key_of, owner_label, peek_item, size_of, token_of

MISSING: Any = object()
_MOST_KEYS_UPDATED = 32


def position(container: object, key: object) -> object:
    """The key of an item's location. An index from the end names the same item as one from the start."""
    if type(key) is int and key < 0 and base_of(container) is not dict:
        return key + size_of(container)
    return key_of(key)


def is_watched(site: Site, container: object, key: object) -> bool:
    """Whether a write to this item could matter. Tasks often share a dict, and each keep to a key of their own."""
    if live.history is not None and site.is_traced:
        return True
    box = live.boxes.get(id(container))
    if box is None:
        return False
    cells = box.cells
    if type(container) is not dict or type(key) is not str or key in cells or WHOLE in cells or SHAPE in cells:
        return True
    return bool(live.alerts)  # the value that it displaces may be a container with a stale window


def set_item(site: Site, container: object, key: object, token: Token, frame: FrameType, op: Op = Op.SET) -> bool:
    old = peek_item(container, key)
    if old is ABSENT and op is not Op.REMOVE:
        if base_of(container) is not dict:
            return False  # it is about to raise IndexError
        op = Op.INSERT if op is Op.SET else Op.APPEND
    shifts = op is Op.REMOVE and base_of(container) is not dict
    return _apply(site, container, op, position(container, key), old, token, frame, shifts=shifts)


def extend_in_place(site: Site, container: object, frame: FrameType) -> None:
    if id(container) in live.boxes or live.history is not None:
        _apply(site, container, Op.APPEND, ANY, UNKNOWN, UNKNOWN, frame)


def set_slice(site: Site, container: object, frame: FrameType) -> None:
    """`items[a:b] = ...` and `del items[a:b]`. Only the whole slice overwrites what others added."""
    op = {"clear": Op.CLEAR, "replace": Op.SET, "cut": Op.REMOVE, "splice": Op.APPEND}[site.label]
    _apply(site, container, op, ANY, UNKNOWN, UNKNOWN, frame, shifts=True)


def call_method(site: Site, container: Any, first: Any, second: Any, frame: FrameType) -> None:
    name, base = site.label, base_of(container)
    if name == "clear":
        if size_of(container):
            _apply(site, container, Op.CLEAR, ANY, UNKNOWN, ABSENT, frame, shifts=True)
    elif name in vocabulary.REORDERERS:
        _apply(site, container, Op.REORDER, ANY, UNKNOWN, UNKNOWN, frame, shifts=base is not dict)
    elif base is dict:
        _call_on_dict(site, container, first, second, frame)
    elif base is set:
        _call_on_set(site, container, first, frame)
    else:
        _call_on_sequence(site, container, first, second, frame)


def _take_any(site: Site, container: object, frame: FrameType) -> None:
    _apply(site, container, Op.REMOVE, ANY, UNKNOWN if size_of(container) else ABSENT, UNKNOWN, frame)


def _call_on_dict(site: Site, container: Any, first: Any, second: Any, frame: FrameType) -> None:
    name = site.label
    if name == "popitem":
        _take_any(site, container, frame)
    elif name in ("pop", "setdefault") and first is not MISSING:
        old = peek_item(container, first)
        if name == "pop":
            op, token = Op.REMOVE, ABSENT
        else:
            op, token = Op.INSERT, token_of(None if second is MISSING else second)
        is_tolerant = name == "setdefault" or second is not MISSING
        changes = old is UNKNOWN or (old is ABSENT) == (name == "setdefault")
        _apply(site, container, op, key_of(first), old, token, frame, is_tolerant=is_tolerant, changes=changes)
    elif name == "update" and type(first) is dict and len(first) <= _MOST_KEYS_UPDATED and _is_plain(container):
        for key, value in list(first.items()):
            set_item(site, container, key, token_of(value), frame)
    elif name == "update" and first is MISSING and site.keywords and _is_plain(container):
        for key in site.keywords:
            set_item(site, container, key, UNKNOWN, frame)
    else:
        _apply(site, container, Op.UPDATE, ANY, UNKNOWN, UNKNOWN, frame)


def _is_plain(container: object) -> bool:
    return type(container).__name__ != "Counter"  # its `update` adds


def _call_on_set(site: Site, container: Any, first: Any, frame: FrameType) -> None:
    name = site.label
    if name == "pop":
        _take_any(site, container, frame)
    elif name in ("add", "remove", "discard") and first is not MISSING:
        old = peek_item(container, first)
        if name == "add":
            _apply(site, container, Op.UPDATE if old is True else Op.APPEND, key_of(first), old, True, frame)
        else:
            is_tolerant, changes = name == "discard", old is not ABSENT
            _apply(site, container, Op.REMOVE, key_of(first), old, ABSENT, frame, False, is_tolerant, changes)
    else:
        op = Op.APPEND if name == "update" else Op.REMOVE
        _apply(site, container, op, ANY, UNKNOWN, UNKNOWN, frame, is_tolerant=op is Op.REMOVE)


def _call_on_sequence(site: Site, container: Any, first: Any, second: Any, frame: FrameType) -> None:
    name = site.label
    if name in ("pop", "popleft"):
        index = 0 if name == "popleft" else -1 if first is MISSING else first
        old = peek_item(container, index)
        key = ANY if old is ABSENT or old is UNKNOWN else (MEMBER, key_of(old))
        before = old if old is ABSENT else UNKNOWN
        is_last = type(index) is int and index == -1
        _apply(site, container, Op.REMOVE, key, before, ABSENT, frame, shifts=True, is_last=is_last)
    elif name == "remove":
        old = UNKNOWN if size_of(container) else ABSENT
        _apply(site, container, Op.REMOVE, (MEMBER, key_of(first)), old, ABSENT, frame, shifts=True)
    else:
        item = {"append": first, "appendleft": first, "insert": second}.get(name, MISSING)
        key = ANY if item is MISSING else (MEMBER, key_of(item))
        _apply(site, container, Op.APPEND, key, UNKNOWN, UNKNOWN, frame, shifts=name not in ("append", "extend"))


def _apply(
    site: Site,
    container: object,
    op: Op,
    key: object,
    old: object,
    token: Token,
    frame: FrameType,
    shifts: bool = False,
    is_tolerant: bool = False,
    changes: bool = True,
    is_last: bool = False,
) -> bool:
    """Returns whether the writer had read the location."""
    box = find_box(container)
    if box is None and (live.history is None or not site.is_traced):
        return False
    event = Event(site, current(), op, token_of(old), token)
    event.key, event.size, event.is_tolerant = key, size_of(container), is_tolerant
    event.moves_items = shifts and not is_last and op is not Op.CLEAR
    had_read = False
    if box is not None:
        cells = _touched(box, event, shifts)
        if not changes:
            event.op = Op.READ if is_tolerant else op
            windows = judge.stale_windows(event.actor, cells)
            judge.settle(event, frame, windows)
        elif cells:
            displaced = find_box(old) if op is Op.SET or (op is Op.REMOVE and not site.label) else None
            for cell in cells:
                if cell.key == key:
                    judge.check_continuity(cell, event, frame)
                else:
                    cell.token = UNKNOWN
            had_read = judge.write(event, frame, cells, displaced if event.before != token else None)
        if key is ANY and op is Op.UPDATE:
            _blur_own_windows(box, event)
    if live.history is not None and changes and live.on and site.is_traced:
        live.history.container(event, container, frame)
    return had_read


def _touched(box: Box, event: Event, shifts: bool) -> list[Cell]:
    cells = box.cells
    if event.op is Op.CLEAR:
        return list(cells.values())
    keys = [WHOLE, event.key]
    if event.op in STRUCTURAL or event.before is UNKNOWN:
        keys.append(SHAPE)
    if shifts:
        keys += [key for key in list(cells) if type(key) is int and key != event.key]
    return [cell for key in keys if (cell := cells.get(key)) is not None]


def _blur_own_windows(box: Box, event: Event) -> None:
    """The task changed some keys itself. A changed value is no sign of another writer now."""
    for cell in list(box.cells.values()):
        for window in list(cell.pending):
            if window.actor is event.actor:
                window.token = UNKNOWN


def finish_augmented(site: Site, cell: Cell, frame: FrameType) -> None:
    """The store of `x += await f()`. The container or owner is not at hand, but its window is."""
    event = Event(site, current(), Op.SET, UNKNOWN)
    event.is_increment = True
    cells = [cell]
    if isinstance(cell.home, Box):
        event.key = cell.key
        cells = _touched(cell.home, event, shifts=False)
    elif not site.flags & (flags.GLOBAL | flags.CELL):
        owner = cell.ref() if cell.ref is not None else None
        event.owner = owner_label(owner) if owner is not None else ""
    cell.token = UNKNOWN
    judge.write(event, frame, cells)
    if live.history is not None:
        live.history.augmented(event, cell, frame)


def insert_default(site: Site, container: object, key: object, frame: FrameType) -> None:
    """Indexing a defaultdict adds the key if it is missing, and so works whatever others did."""
    _apply(site, container, Op.INSERT, key, ABSENT, UNKNOWN, frame, is_tolerant=True)
