"""How the modes that look beyond what happened see the stamps."""

from typing import Final

from awaitsan.watching.records import Access, Location, Stamp
from awaitsan.watching.sites import Site, Source

NO_READS: Final = 0
CHECKS: Final = 1
ALL_READS: Final = 2


class Observer:
    """Each method does nothing, unless a subclass has a use for it."""

    traces: int  # which reads it wants
    exposes: bool  # it wants each window that a task comes back to, though nobody else has written

    def __init__(self, traces: int, exposes: bool) -> None:
        self.traces, self.exposes = traces, exposes

    def opened(self, stamp: Stamp) -> None:
        """A window begins, or starts over."""

    def crossed(self, first: Site, holder: Source | None, then: Site) -> None:
        """A task acts on a location that it had accessed before an await, perhaps through a call that `holder` is."""

    def exposed(self, stamps: list[Stamp], then: Access) -> None:
        """It really was suspended in these windows, and no rule found fault with what happened."""

    def read(self, access: Access, location: Location) -> None:
        """One of those that it `traces`."""

    def wrote(self, access: Access, own: Location, touched: list[Location]) -> None:
        """`own` is the location that the write is about, and is among those that it touches."""
