"""What it does to a window when its own task reads the location again."""

from enum import Enum, auto
from typing import NamedTuple

from awaitsan.rules.case import Extent, Role


class Reread(NamedTuple):
    role: Role = Role.READ
    first: Extent = Extent.ITEM
    second: Extent = Extent.ITEM
    is_branched: bool = False  # the second read feeds a branch
    is_tolerant: bool = False  # it is a membership test, `setdefault`, or `pop` with a default
    gave_position: bool = False  # the first read gave the bounds of a slice, in the call that reads again
    gave_index: bool = False  # or the index of a write there
    was_passed_on: bool = False  # the first access only handed the container to a call
    ignores_the_value: bool = False  # it finds that there is one, that it is sound, or not the one to be stored
    only_finds_the_end: bool = False  # by an index such as -1, where the first read asked for more


class Effect(Enum):
    NONE = auto()
    RECHECKS = auto()  # what others wrote before now is allowed for
    FINDS = auto()  # the same, but for a write that is computed from the old value, or goes to the old index
    FEEDS = auto()  # it excuses only a write that is computed from it


def effect(read: Reread) -> Effect:
    if read.role is Role.ITERATION or read.only_finds_the_end:
        return Effect.NONE
    if read.role is Role.STORE:
        return Effect.RECHECKS if (read.is_branched and not read.ignores_the_value) or read.is_tolerant else Effect.NONE
    if read.gave_position:
        # It has to look at what is there now, and not only at how much.
        return Effect.RECHECKS if read.is_branched and read.second is not Extent.SHAPE else Effect.NONE
    if read.second is Extent.ITEM and read.first is Extent.SHAPE:
        return Effect.NONE
    if read.first is Extent.ITEM and read.second is Extent.SHAPE and not read.is_branched:
        return Effect.NONE  # a length can show that an index is still good, but has no item's value in it
    if read.is_branched and (read.ignores_the_value or (read.gave_index and read.second is Extent.SHAPE)):
        return Effect.FINDS
    # One item says nothing about the rest of a container that was read whole.
    is_partial = read.second is Extent.ITEM and read.first is Extent.WHOLE
    takes_the_items = read.was_passed_on and read.second is not Extent.SHAPE
    return Effect.RECHECKS if (read.is_branched and not is_partial) or takes_the_items else Effect.FEEDS
