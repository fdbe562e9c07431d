"""Keeps the stamps on one location few, since an access may have to visit them all.

A comprehension can read one location for each row, and so can the constructor of each of many objects. Such stamps fare
alike, so one does for them all. Where each value lies in an object of its own, the others are set aside, and brought up
to date when that object is read.
"""

from types import FrameType
from typing import Final

from awaitsan.rules.case import UNKNOWN, Role
from awaitsan.watching.calls import Calls
from awaitsan.watching.native import address_of, caller_of, program_frame
from awaitsan.watching.records import Location, Stamp
from awaitsan.watching.sites import Source

_READ = Role.READ
_LEAST_ARRIVALS: Final = 48  # between two thinnings. Most stamps close by themselves before that


def note_arrival(calls: Calls, location: Location) -> None:
    """Of a stamp that may repeat another. The wait grows with the crowd, so each arrival costs the same."""
    location.room -= 1
    if location.room < -_LEAST_ARRIVALS:
        location.room = _thin(calls, location)


def _thin(calls: Calls, location: Location) -> int:
    """Returns how many stamps are left."""
    stamp: Stamp
    alike: list[Stamp]
    stack: set[int] = set()
    sorts: dict[tuple[object, ...], list[Stamp]] = {}
    stamps = location.stamps()
    left: int = len(stamps)
    for stamp in stamps:
        if stamp.role is not _READ or not stamp.is_open or (stamp.call is None and stamp.frame):
            continue
        holder = _running_copies(calls, stamp, stack) if stamp.call is None else (stamp.call, stamp.carrier())
        sort = stamp.actor, stamp.site, stamp.source, holder, stamp.is_stale, stamp.is_claimed
        sorts.setdefault(sort, []).append(stamp)
    for alike in sorts.values():
        left -= len(alike) - 1
        _leave_one(calls, alike)
    return left


def _leave_one(calls: Calls, alike: list[Stamp]) -> None:
    stamp: Stamp
    kept: Stamp = alike[0]
    is_in_a_call: bool = kept.call is not None
    for stamp in alike:
        if stamp.tick > kept.tick if is_in_a_call else stamp.tick < kept.tick:
            kept = stamp
    for stamp in alike:
        if stamp is not kept and is_in_a_call:
            stamp.close()  # the later read has gone to the same place, and excuses what came between
        elif stamp is not kept:
            stamp.follow(kept, calls.roster.next_tick())


def _running_copies(calls: Calls, stamp: Stamp, stack: set[int]) -> object:
    """The calls that have fetched the value from its object, and may still act on it."""
    source: Source
    copies = stamp.copies()
    if copies is None:
        return None
    if not stack:
        frame: FrameType | None = program_frame()
        while frame is not None:
            stack.add(address_of(frame))
            frame = caller_of(frame)
    running = []
    is_elsewhere: bool = stamp.actor.thread != calls.roster.lane().own.thread
    for source, address in copies.items():  # such a table is replaced, and never changed
        if is_elsewhere or calls.is_running(source.function, address) or address in stack:
            running.append((source, address))
    return frozenset(running) if running else None


def bring_back(stamp: Stamp) -> None:
    """Its leaders come first, of which there may be too many for a recursion."""
    line: list[Stamp] = []
    while stamp.leader is not None:
        line.append(stamp)
        stamp = stamp.leader
    while line:
        stamp = line.pop()
        if stamp.leader is not None:
            _catch_up_with(stamp, stamp.leader)


def _catch_up_with(stamp: Stamp, leader: Stamp) -> None:
    """All that has happened to its leader since it was set aside would have happened to it."""
    if not leader.is_open:
        stamp.close()
        return
    is_renewed = leader.tick > stamp.left_at
    if is_renewed:
        stamp.tick, stamp.step, stamp.order, stamp.rereads = leader.tick, leader.step, leader.order, None
        stamp.rechecked_at = leader.rechecked_at
    if is_renewed or not stamp.is_stale:
        stamp.pause = leader.pause
    if is_renewed or not stamp.is_stale or leader.token is UNKNOWN:
        stamp.token = leader.token
    if leader.rereads is not None:
        later = {source: reread for source, reread in list(leader.rereads.items()) if reread[1] > stamp.left_at}
        stamp.rereads = (stamp.rereads or {}) | later
    stamp.is_claimed, stamp.found_at, stamp.seen_at = leader.is_claimed, leader.found_at, leader.seen_at
    stamp.stand_beside(leader)
