"""A store that the table has dropped matters only once another task may have replaced or deleted it."""

from typing import Final, final

from awaitsan.backends import tasks
from awaitsan.watching.records import Access, Actor
from awaitsan.watching.sites import Function

_LEAST_ROOM: Final = 64


@final
class LostStores:
    is_any: bool
    _tasks: dict[Function | None, dict[Actor, None]]  # by the function that stored; all of them under None
    _room: int  # for more tasks, before those that have ended are taken out

    def __init__(self) -> None:
        self.is_any, self._tasks, self._room = False, {}, _LEAST_ROOM

    def add(self, store: Access) -> None:
        self.is_any = True
        self._room -= store.actor not in self._tasks.get(None, ())
        self._tasks.setdefault(store.site.function, {})[store.actor] = None
        self._tasks.setdefault(None, {})[store.actor] = None
        if self._room < 0:
            for function, actors in list(self._tasks.items()):
                self._tasks[function] = dict.fromkeys(filter(_may_read_back, list(actors)))
            self._room = max(_LEAST_ROOM, len(self._tasks[None]))

    def may_be_hit(self, write: Access) -> bool:
        """By a removal, or by a store in the same function, at a location of which nothing is known."""
        actor: Actor
        actors: dict[Actor, None] | None = self._tasks.get(None if write.is_removal() else write.site.function)
        for actor in () if actors is None else list(actors):
            if actor is not write.actor and _may_read_back(actor):
                return True
            if actor is not write.actor and actors is not None:
                actors.pop(actor, None)
        return False


def _may_read_back(actor: Actor) -> bool:
    """Itself, or the task that was waiting for it when it ended."""
    heir = None if actor.heir is None else actor.heir()
    return not tasks.has_finished(actor.real_task()) or not tasks.has_finished(heir)
