"""Sorts the stamps of a call that holds many by their source, so that a probe visits only those that it concerns."""

from typing import Final

from awaitsan.plan import Sources
from awaitsan.watching.records import Call, Shelf, Stamp
from awaitsan.watching.sites import Source

MANY_FOR_ONE_CALL: Final = 128  # a long function with no loop may hold a hundred, each from its own source
MOST_FOR_ONE_SOURCE: Final = 20_000


def shelve(call: Call) -> int:
    """Returns how many stamps had to go."""
    stamp: Stamp
    lost: int = 0
    shelves, stamps = call.shelves, call.stamps
    if shelves is None:
        shelves = call.shelves = {}
        call.shelved = 0
    call.stamps = []
    for stamp in stamps or ():
        if stamp.is_open and stamp.call is call:
            shelf: Shelf | None = shelves.get(stamp.source)
            if shelf is None:
                shelf = shelves[stamp.source] = Shelf(MANY_FOR_ONE_CALL)
                call.shelved |= stamp.source.bit
            _part_from_cargo(shelf)
            shelf.stamps.append(stamp)
            if len(shelf.stamps) > shelf.room:
                lost += _make_room(shelf)
    if not shelves:
        call.shelves = None
    return lost


def _part_from_cargo(shelf: Shelf) -> None:
    if shelf.cargo is not None:
        shelf.cargo.is_a_shelf = False
        shelf.cargo = shelf.strays = None


def _make_room(shelf: Shelf) -> int:
    stamp: Stamp
    stamps: list[Stamp] = []
    for stamp in shelf.stamps:
        if stamp.is_open and stamp.call is not None:
            stamps.append(stamp)
    excess: int = max(len(stamps) - MOST_FOR_ONE_SOURCE, 0)
    shelf.stamps = stamps[excess:]
    shelf.room = MANY_FOR_ONE_CALL + len(shelf.stamps) * 5 // 4
    for stamp in stamps[:excess]:
        stamp.release()
    return excess


def take_down(call: Call, sources: Sources) -> None:
    """The stamps of these sources join the call's latest again."""
    source: Source
    stamp: Stamp
    shelves, stamps = call.shelves, call.stamps
    if shelves is None or stamps is None or not call.shelved & sources:
        return
    older: list[Stamp] = []
    call.shelved = 0
    for source in list(shelves):
        if source.bit & sources:
            shelf: Shelf = shelves.pop(source)
            _part_from_cargo(shelf)
            older += shelf.stamps
        else:
            call.shelved |= source.bit
    stamps[:0] = older
    highest: int = 0
    for stamp in stamps:
        highest = stamp.highest = max(highest, stamp.source.highest)
    if not shelves:
        call.shelves = None


def take_all(call: Call) -> list[Stamp] | None:
    if call.shelves is not None:
        take_down(call, call.shelved)
    stamps, call.stamps, call.shelves = call.stamps, None, None
    return stamps
