"""Notes which calls of a test cross a window."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from awaitsan.integrations.twice.outcomes import Ending
from awaitsan.loading.scope import is_test_code
from awaitsan.watching.observer import NO_READS, Observer
from awaitsan.watching.records import Access
from awaitsan.watching.sites import Site

_MOST_FRAMES = 60


class Notes(Observer):
    """A call is known by its place and by how often that had run before. A window is known by its two lines."""

    is_at_once = False

    def __init__(self, relative_path: Callable[[str], str]) -> None:
        super().__init__(NO_READS, False)
        self.relative_path = relative_path
        self.crossings: dict[str, str] = {}  # for each window, the first call that crossed it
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

    def crossed(self, first: Site, then: Access) -> None:
        start, end = self.start_of(first), self.name_of(then.site)
        if self.current and not is_test_code(start.rpartition(":")[0]):
            self.crossings.setdefault(f"{start} {end}", self.current)

    def is_chosen(self, call: str) -> bool:
        self._runs[call] += 1
        self.current = f"{call}:{self._runs[call]}"
        return False

    def should_suspend(self, fake: str) -> bool:
        return False

    def blocking_call(self) -> str | None:
        frame = sys._getframe()
        for _ in range(_MOST_FRAMES):
            if frame.f_back is None:
                break
            frame = frame.f_back
            if is_test_code(path := self.relative_path(frame.f_code.co_filename)):
                return f"{path}:{frame.f_lineno}:0"
        return None

    def begin(self) -> None:
        raise NotImplementedError

    def end(self, endings: list[Ending]) -> Any:
        raise NotImplementedError
