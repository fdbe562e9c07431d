"""The latest accesses to each location, for the modes that compare accesses that never overlapped."""

import weakref
from typing import Any, NamedTuple

from awaitsan.detect.events import Event, Race, Relation
from awaitsan.detect.values import UNKNOWN, Token, weak_offset

MOST_OBJECTS = 20_000
_MOST_LOCATIONS = 512  # for each object
_MOST_ACCESSES = 3  # for each location, of each sort


class Exposure(NamedTuple):
    """A window that really suspended, and was then acted on."""

    race: Race
    relation: Relation
    mutexes: frozenset[Any]  # held from the first access to the last


class Trace:
    __slots__ = ("writes", "reads", "exposures", "token")

    def __init__(self) -> None:
        self.writes: list[Event] = []
        self.reads: list[Event] = []
        self.exposures: list[Exposure] = []
        self.token: Token = UNKNOWN

    def expose(self, exposure: Exposure) -> None:
        then = exposure.race.then
        others = [
            item
            for item in self.exposures
            if item.race.then.actor is not then.actor or item.race.then.site is not then.site
        ]
        self.exposures = [*others[-_MOST_ACCESSES:], exposure]


def add_access(accesses: list[Event], event: Event) -> None:
    """An actor's newer access at a site stands for its older one."""
    for index, earlier in enumerate(accesses):
        if earlier.actor is event.actor and earlier.site is event.site:
            del accesses[index]
            break
    else:
        if len(accesses) > _MOST_ACCESSES:
            own = [index for index, earlier in enumerate(accesses) if earlier.actor is event.actor]
            del accesses[own[0] if own else 0]
    accesses.append(event)


class Record:
    """One object's locations."""

    __slots__ = ("ref", "kind", "traces", "first_actor", "is_shared", "leads")

    def __init__(self, owner: object, objects: dict[int, "Record"], actor: int) -> None:
        address = id(owner)
        self.kind = id(type(owner))
        self.ref = weakref.ref(owner, lambda _: objects.pop(address, None)) if weak_offset(type(owner)) else None
        self.traces: dict[object, Trace] = {}
        self.first_actor = actor
        self.is_shared = False
        self.leads: list[Race] = []  # exposed windows, which count once another actor touches the object

    def trace(self, key: object) -> Trace:
        trace = self.traces.get(key)
        if trace is None:
            if len(self.traces) >= _MOST_LOCATIONS:
                self.traces.pop(next(iter(self.traces)), None)
            trace = self.traces[key] = Trace()
        return trace
