"""A store that the table has dropped matters only once another task may have replaced or deleted it."""

from collections import OrderedDict
from typing import Final, final

from awaitsan.backends import tasks
from awaitsan.watching.records import Access, Actor
from awaitsan.watching.sites import Function

_LEAST_ROOM: Final = 64


@final
class LostStores:
    uncounted: int
    _tasks: "dict[Function | None, OrderedDict[Actor, None]]"  # by the function that stored; all of them under None
    _room: int  # for more stores, before the tasks that have ended are taken out

    def __init__(self) -> None:
        self.uncounted, self._tasks, self._room = 0, {}, _LEAST_ROOM

    def add(self, store: Access) -> None:
        self.uncounted, self._room = self.uncounted + 1, self._room - 1
        for function in (store.site.function, None):
            self._tasks.setdefault(function, OrderedDict())[store.actor] = None
        if self._room < 0:
            for function, actors in list(self._tasks.items()):
                self._tasks[function] = OrderedDict.fromkeys(filter(_may_read_back, list(actors)))
            self._room = max(_LEAST_ROOM, sum(map(len, list(self._tasks.values()))))

    def count_if_hit(self, write: Access) -> int:
        """By a removal, or by a store in the same function, at a location of which nothing is known."""
        actors = self._tasks.get(None if write.is_removal() else write.site.function)
        while actors and (len(actors) > 1 or write.actor not in actors):
            actor, _ = actors.popitem(last=False)
            if actor is write.actor:
                actors[actor] = None
            elif _may_read_back(actor):
                count, self.uncounted, self._tasks = self.uncounted, 0, {}
                return count
        return 0


def _may_read_back(actor: Actor) -> bool:
    """Itself, or the task that was waiting for it when it ended."""
    heir = None if actor.heir is None else actor.heir()
    return not tasks.has_finished(actor.real_task()) or not tasks.has_finished(heir)
