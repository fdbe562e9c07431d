"""Lets hot code stop opening windows that never come to anything.

A race needs two things: a location that tasks share, and a later act on it by the task that read it. Most windows
have neither, and in a busy program they are nearly all of the cost. So once the process has warmed up, a site that
has shown both is pinned, and stays awake. One that keeps lacking either falls asleep.
"""

import functools
import itertools
import os
import weakref
from collections.abc import Iterable

from awaitsan.analysis.flags import BLIND
from awaitsan.detect.live import live
from awaitsan.detect.sites import Site
from awaitsan.faults import fault

WARM_UP = 2000  # windows in all. Until then, everything is watched.
PATIENCE = 8  # runs of a site with no sign of a later act
LONG_PATIENCE = 32  # runs that came to nothing in some other way
NAP = 250_000  # awaits in sleeping stretches, after which everything wakes
FEW_OWNERS = 8
_FEW_SITES = 8

_resting_mutators: dict[str, list["weakref.ref[Site]"]] = {}  # by the name of the attribute that they go through


class Patience:
    """How far the process has got through its warm-up."""

    __slots__ = ("warming_up", "accesses", "doze", "_asleep", "_spared")

    def __init__(self) -> None:
        self.warming_up = WARM_UP  # windows still to go
        self.accesses = 0
        self._asleep: list[weakref.ref[Site]] = []
        self._spared: dict[str, set[int]] = {}  # by folder
        # Sleeping stretches call this in place of any probe. It says False, and counts their runs with no Python.
        naps = itertools.chain([itertools.repeat(False, NAP)], iter(self._next_nap, None))
        self.doze = functools.partial(next, itertools.chain.from_iterable(naps), False)

    def ran(self, site: Site) -> None:
        site.runs = runs = site.runs + 1
        if runs == 1:
            _wake_stretches(site)  # a rare path, in a function that has gone quiet
        if runs <= PATIENCE or (self.warming_up and runs < WARM_UP):
            return
        if site.has_act and (runs <= 2 * FEW_OWNERS or has_few_owners(site) or self._can_afford(site)):
            return
        self.put_to_sleep(site)

    def _can_afford(self, site: Site) -> bool:
        """A framework has hundreds of reads with a later act. Most applications have a handful, and keep them all."""
        if site.flags & BLIND:
            return False
        spared = self._spared.setdefault(os.path.dirname(site.function.file), set())
        if len(spared) <= _FEW_SITES:
            spared.add(id(site))
        return len(spared) <= _FEW_SITES

    def _next_nap(self) -> Iterable[bool]:
        try:
            self.start_over()  # so a race that began while its site slept is found, if it goes on
        except Exception as error:
            fault(error)
        return itertools.repeat(False, NAP)

    def put_to_sleep(self, site: Site) -> None:
        site.awake, site.owners = False, None
        self.wake_later(site)
        for window in list(site.kept or ()):
            window.close()

    def wake_later(self, site: Site) -> None:
        self._asleep.append(weakref.ref(site))

    def stop_tracing(self, site: Site) -> None:
        site.is_traced = False
        self.wake_later(site)

    def start_over(self) -> None:
        self.warming_up, self.accesses = WARM_UP, 0
        while _resting_mutators:
            self._asleep += _resting_mutators.popitem()[1]
        while self._asleep:
            if (site := self._asleep.pop()()) is not None:
                site.wake()


patience = Patience()


def is_opening(site: Site) -> bool:
    """Whether this run of a read opens a window. In a plain function that is up to the coroutine above it."""
    if not site.function.holds_windows:
        return bool(live.listening)
    if site.is_pinned:
        return True
    if site.awake:
        patience.ran(site)
    return site.awake


def missed(site: Site, operand: object) -> None:
    """The operand was not a container. One that is None now may well be one later."""
    site.misses += 1 if operand is None else LONG_PATIENCE // PATIENCE
    if (
        site.misses > LONG_PATIENCE
        and site.minds_containers
        and not site.has_met_containers
        and not patience.warming_up
    ):
        site.minds_containers = site.is_traced = False
        patience.put_to_sleep(site)


def passed_by(site: Site) -> None:
    """A call such as `self.items.append` changed a container that nobody watches."""
    site.misses += 1
    if site.misses > LONG_PATIENCE and site.minds_containers and not patience.warming_up and "." in site.text:
        site.minds_containers = False
        _resting_mutators.setdefault(site.state_name, []).append(weakref.ref(site))


def wake_mutators(reader: Site) -> None:
    for reference in _resting_mutators.pop(reader.state_name, ()):
        if (site := reference()) is not None:
            site.minds_containers, site.misses = True, -WARM_UP


def note_owner(site: Site, address: int, reference: object, actor: int) -> None:
    """A weak reference is the same object for as long as its owner lives, which tells a reused address apart."""
    if site.owners is None:
        site.owners = {}
    earlier = site.owners.get(address)
    if earlier is None or earlier[0] is not reference:
        site.owner_count += 1
        if len(site.owners) <= 2 * LONG_PATIENCE:
            site.owners[address] = reference, actor
    elif earlier[1] != actor and not site.flags & BLIND:  # for stores, only an overlap shows anything
        note_sharing(site)


def has_few_owners(site: Site) -> bool:
    """A few objects that stay around are as good as shared: a second task may come at any time."""
    return 0 < site.owner_count <= FEW_OWNERS


def note_sharing(site: Site) -> None:
    site.is_shared = True
    if site.has_act:
        _pin(site)


def note_act(site: Site) -> None:
    site.has_act = True
    if site.is_shared:
        _pin(site)


def note_race(site: Site) -> None:
    site.has_raced = True
    _pin(site)


def note_harmless(site: Site) -> None:
    """Another actor wrote into a window, and the task allowed for it. Code that always does so is a protocol."""
    site.harmless += 1
    if site.harmless == 1:
        _wake_stretches(site)
    if site.harmless > LONG_PATIENCE and site.awake and not site.has_raced and not patience.warming_up:
        site.is_pinned = False
        patience.put_to_sleep(site)


def _pin(site: Site) -> None:
    if site.harmless <= LONG_PATIENCE or site.has_raced:
        site.is_pinned = site.awake = True
        site.owners = None
        _wake_stretches(site)


def _wake_stretches(site: Site) -> None:
    for stretch in site.function.stretches:
        if stretch.line <= site.line <= stretch.data and not stretch.runs_every_time:
            stretch.wake()
