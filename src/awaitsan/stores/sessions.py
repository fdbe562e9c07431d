"""`shared-session`: who is using one transaction."""

from awaitsan.backends import tasks
from awaitsan.finding import Kind, Store
from awaitsan.loading.scope import is_test_code
from awaitsan.rules.case import Op
from awaitsan.stores.ledger import Ledger
from awaitsan.stores.places import Place
from awaitsan.watching.race import Race

_MOST_USERS = 8


class Users:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.clear()

    def clear(self) -> None:
        self._places: list[Place] = []  # the latest of each task that has not finished
        self._is_reported = False

    def add(self, place: Place) -> None:
        if self._is_reported or not place.actor.is_task:
            return
        actor = place.actor  # if it has the session back, its children are done with that
        others = [item for item in self._places if item.actor is not actor and not item.actor.descends_from(actor, 0)]
        others = [item for item in others[-_MOST_USERS:] if not tasks.has_finished(item.actor.real_task())]
        self._places = [*others, place]
        earlier = next((item for item in reversed(others) if not item.actor.is_kin_of(place.actor)), None)
        if earlier is None:
            return
        # A test that lends its session to an application waits for the answer, in a way that cannot be seen.
        if not is_test_code("/".join(earlier.source.function.module.path.replace("\\", "/").split("/")[-2:])):
            self._is_reported = True
            other, then = earlier.as_access(Op.USE), place.as_access(Op.USE)
            race = Race(Kind.SHARED_SESSION, place.as_first(), other, then, store=Store.SQL, state="a database session")
            self._ledger.watch.judge.report(race)
