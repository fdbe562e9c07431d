"""Decides which of a call's stamps outlast a round of its loop."""

from collections import OrderedDict

from awaitsan.plan import Sources
from awaitsan.watching.holders import Holders
from awaitsan.watching.records import Call, Stamp
from awaitsan.watching.shelves import MOST_FOR_ONE_SOURCE, take_down
from awaitsan.watching.sites import Site, Source


def note_repetition(holders: Holders, call: Call, repetition: Site) -> None:
    """A statement runs again, so what it read in the last round governs nothing more, unless it is gathered."""
    stamp: Stamp
    source, gathered = repetition.source, repetition.gathered
    release_gathered(holders, call, source, gathered)
    take_down(call, source.bit)
    stamps = call.stamps
    if stamps is not None:
        kept: int = len(stamps)
        while kept:  # what the call held before the loop is passed over
            stamp = stamps[kept - 1]
            if stamp.highest < source.lowest:
                break
            kept -= 1
        index: int
        for index in range(kept, len(stamps)):
            stamp = stamps[index]
            if stamp.is_open and stamp.call is call:
                if stamp.source.overlaps(source):
                    holders.note_progress(stamp)
                    if gathered and stamp.source.bit & gathered:
                        stamp.gathered_by = repetition
                        _gather(holders, call, stamp)
                    else:
                        stamp.release()
                else:
                    stamps[kept], stamp.highest = stamp, stamp.source.highest
                    if kept:  # so that the next round passes over it, if it can
                        earlier: Stamp = stamps[kept - 1]
                        stamp.highest = max(earlier.highest, stamp.highest)
                    kept += 1
        while len(stamps) > kept:
            stamps.pop()


def _gather(holders: Holders, call: Call, stamp: Stamp) -> None:
    """Apart from the call's other stamps, which each round searches."""
    if call.gathered is None:
        call.gathered = {}
    if stamp.source not in call.gathered:
        call.gathered[stamp.source] = OrderedDict()
    held = call.gathered[stamp.source]
    earlier: Stamp | None = held.pop(stamp.location, None)
    if earlier is None and len(held) >= MOST_FOR_ONE_SOURCE:
        earlier = held.popitem(False)[1]
        holders.locations.forgotten += earlier.is_open
    if earlier is not None:
        earlier.release()
    held[stamp.location] = stamp


def release_gathered(holders: Holders, call: Call, sources: Source, spared: Sources) -> None:
    source: Source
    stamp: Stamp
    if call.gathered is not None:
        for source in list(call.gathered):
            if source.overlaps(sources) and not source.bit & spared:
                for stamp in call.gathered.pop(source).values():
                    holders.note_progress(stamp)
                    stamp.release()
