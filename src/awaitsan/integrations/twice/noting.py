"""Notes which calls of a test cross a window."""

import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

from awaitsan.integrations.twice.calls import Make
from awaitsan.integrations.twice.outcomes import Ending
from awaitsan.loading.scope import is_test_code
from awaitsan.rules.case import ABSENT, Role
from awaitsan.watching.observer import NO_READS, Observer
from awaitsan.watching.records import Access, Location, Stamp
from awaitsan.watching.sites import Site, Source

PAIR = "|"
_MOST_FRAMES = 60


class Notes(Observer):
    """A call is known by its place and by how often that had run before. A window is known by its two lines."""

    is_at_once = is_pair = False

    def __init__(self, relative_path: Callable[[str], str]) -> None:
        super().__init__(NO_READS, False)
        self.relative_path = relative_path
        self._crossings: dict[str, str] = {}
        # By the name of some state, and then by site: the first call that relied on it, and that took it away.
        self._relied: dict[str, dict[str, str]] = {}
        self._removed: dict[str, dict[str, str]] = {}
        self.current = ""
        self._runs: Counter[str] = Counter()
        self._names: dict[Site, str] = {}

    def name_of(self, site: Site) -> str:
        if site not in self._names:
            self._names[site] = f"{self.relative_path(site.function.module.path)}:{site.plan.line}"
        return self._names[site]

    def start_of(self, site: Site) -> str:
        """A line may hold several reads."""
        return f"{self.name_of(site)}#{site.source.lowest}"

    def way_to(self, site: Site, holder: Source | None) -> str:
        """A getter's read starts another window for each call in the product that holds its result."""
        if holder is None or holder.point is None or holder.function is site.function:
            return self.start_of(site)
        path = self.relative_path(holder.function.module.path)
        return self.start_of(site) + ("" if is_test_code(path) else f"<{path}:{holder.point.span[0]}")

    def crossed(self, first: Site, holder: Source | None, then: Site) -> None:
        start, end = self.way_to(first, holder), self.name_of(then)
        if self.current and not is_test_code(self.name_of(first).rpartition(":")[0]):
            self._crossings.setdefault(f"{start} {end}", self.current)

    def opened(self, stamp: Stamp) -> None:
        is_there = stamp.seen is not None and stamp.seen is not ABSENT
        if stamp.role is not Role.STORE and is_there and stamp.source.is_wanted and self._is_in_product(stamp.site):
            self._relied.setdefault(stamp.site.state_name, {}).setdefault(self.start_of(stamp.site), self.current)

    def wrote(self, access: Access, own: Location, touched: list[Location]) -> None:
        if access.leaves_nothing() and self._is_in_product(access.site):
            self._removed.setdefault(access.site.state_name, {}).setdefault(self.name_of(access.site), self.current)

    def _is_in_product(self, site: Site) -> bool:
        return bool(self.current and site.state_name) and not is_test_code(self.name_of(site).rpartition(":")[0])

    @property
    def crossings(self) -> dict[str, str]:
        """For each window, the first call that crossed it. Also pairs, such as `send` and `close`, joined by PAIR."""
        pairs = {
            f"{start} {PAIR}{site}": f"{reader}{PAIR}{remover}"
            for name, readers in self._relied.items()
            for start, reader in readers.items()
            for site, remover in self._removed.get(name, {}).items()
            if reader.rpartition(":")[0] != remover.rpartition(":")[0]
        }
        return self._crossings | pairs

    def is_chosen(self, call: str) -> bool:
        self._runs[call] += 1
        self.current = f"{call}:{self._runs[call]}"
        return False

    def should_suspend(self, fake: str, caller: FrameType | None) -> bool:
        return False

    def note_call(self, fake: str, caller: FrameType | None) -> None:
        pass

    def blocking_call(self) -> str | None:
        frame = sys._getframe()
        for _ in range(_MOST_FRAMES):
            if frame.f_back is None:
                break
            frame = frame.f_back
            if is_test_code(path := self.relative_path(frame.f_code.co_filename)):
                return f"{path}:{frame.f_lineno}:0"
        return None

    def twins_for(self, make: Make) -> list[Make]:
        raise NotImplementedError

    def may_start(self, twin: int) -> bool:
        raise NotImplementedError

    def begin(self) -> None:
        raise NotImplementedError

    def end(self, endings: list[Ending]) -> Any:
        raise NotImplementedError
