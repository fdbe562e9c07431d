"""Probes on new objects. A dict or a list takes no weak reference, so only these show that its address is reused."""

from typing import Any, final

from awaitsan.faults import fault
from awaitsan.watching.actors import Roster
from awaitsan.watching.locations import Locations, Owner
from awaitsan.watching.native import is_unshared
from awaitsan.watching.stamps import Watch


@final
class Births:
    """It needs no plan, so one serves all code."""

    roster: Roster
    locations: Locations

    def __init__(self, watch: Watch) -> None:
        self.roster, self.locations = watch.roster, watch.locations

    def new(self, container: Any) -> Any:
        """The source shows that it is made on the spot."""
        try:
            if self.roster.is_on and is_unshared(container):
                self.locations.note_birth(container)
        except Exception as error:
            fault(error)
        return container

    def result(self, value: Any) -> Any:
        """Of a call, which may have made it."""
        try:
            if self.roster.is_on and is_unshared(value):
                known: Owner | None = self.locations.known_by_address(value)
                if known is not None and known.returned_in != self.roster.running().step:
                    self.locations.note_likely_birth(known, self.roster.tick)
        except Exception as error:
            fault(error)
        return value

    def returning(self, value: Any) -> Any:
        """An object that exists already, though the caller may get the only reference to it."""
        try:
            known: Owner | None = self.locations.known_by_address(value) if self.roster.is_on else None
            if known is not None:
                known.returned_in = self.roster.running().step
        except Exception as error:
            fault(error)
        return value
