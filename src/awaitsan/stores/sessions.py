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
        self._opener: Place | None = None
        self._has_written = self._is_reported = False

    def add(self, place: Place) -> None:
        if self._is_reported or not place.actor.is_task:
            return
        actor = place.actor  # if it has the session back, its children are done with that
        others = [item for item in self._places if item.actor is not actor and not item.actor.descends_from(actor, 0)]
        others = [item for item in others[-_MOST_USERS:] if not tasks.has_finished(item.actor.real_task())]
        self._places = [*others, place]
        earlier = next((item for item in reversed(others) if not item.actor.is_kin_of(place.actor)), None)
        if earlier is not None:
            self._report(earlier, place)

    def begin(self, place: Place | None) -> None:
        """A transaction is asked for by name. Only then does a driver's connection belong to one task."""
        self._opener = self._opener or (place if place is not None and place.actor.is_task else None)

    def add_writer(self, place: Place) -> None:
        """One that has yet to write there may have opened it for others, as a test's fixture does."""
        opener, actor = self._opener, place.actor
        if opener is None or not actor.is_task or tasks.has_finished(opener.actor.real_task()):
            return
        if actor.is_kin_of(opener.actor):
            self._has_written = self._has_written or actor is opener.actor
        elif self._has_written and not self._is_reported:
            self._report(opener, place)

    def _report(self, earlier: Place, place: Place) -> None:
        # A test that lends its session to an application waits for the answer, in a way that cannot be seen.
        if not is_test_code("/".join(earlier.source.function.module.path.replace("\\", "/").split("/")[-2:])):
            self._is_reported = True
            other, then = earlier.as_access(Op.USE), place.as_access(Op.USE)
            race = Race(Kind.SHARED_SESSION, place.as_first(), other, then, store=Store.SQL, state="a database session")
            self._ledger.watch.judge.report(race)
