"""What has been seen of one site so far. `patience` draws the conclusions."""

from typing import Any


class Habits:
    __slots__ = (
        *("awake", "minds_containers", "is_traced"),
        *("is_pinned", "is_shared", "has_act", "has_raced", "has_met_containers"),
        *("runs", "misses", "harmless", "traced_runs", "owner_count", "owners", "kept", "deep_stacks"),
        *("acts", "exposures", "ordered_by", "__weakref__"),
    )

    def __init__(self, has_act: bool) -> None:
        self.has_act = has_act  # the task later acts on what it read here
        self.is_shared = False  # two tasks have come here with the same object
        self.is_pinned = False  # it stays awake
        self.has_raced = self.has_met_containers = False
        self.owners: dict[int, tuple[object, int]] | None = None  # by address, a weak reference and an actor
        self.kept: dict[Any, None] | None = None  # windows that close when it falls asleep
        self.deep_stacks = 2  # how many more stores may pay for a whole stack
        self.wake()

    def wake(self) -> None:
        # Rewritten code tests these three inline.
        self.awake = self.minds_containers = self.is_traced = True
        self.runs = self.acts = self.misses = self.harmless = self.traced_runs = self.exposures = self.owner_count = 0
        self.ordered_by: Habits | None = None  # the write through which a task here last heard from another
