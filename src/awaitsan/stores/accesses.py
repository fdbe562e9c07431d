"""A task's read or write of a store, as the ledger keeps it."""

from awaitsan.stores.objects import Look
from awaitsan.stores.places import Place
from awaitsan.stores.rows import Mutation, Selection, keys_in
from awaitsan.watching.records import Access, Actor, Link
from awaitsan.watching.sites import Source, Window


class Interest:
    """All reads of a table share one, so it lives for as long as any is remembered."""

    __slots__ = ("_lost", "__weakref__")

    def __init__(self) -> None:
        self._lost: dict[int, int] = {}  # the tick of the latest dropped write, for the two latest writers

    def note_lost(self, write: "Write") -> None:
        writer = write.place.actor.number
        others = [(number, tick) for number, tick in self._lost.items() if number != writer]
        self._lost = dict([*others[-1:], (writer, write.not_before)])

    def has_lost_a_rival_of(self, writer: Actor, since: int) -> bool:
        return any(number != writer.number and tick > since for number, tick in self._lost.items())


class Read:
    __slots__ = (
        *("place", "selection", "tick", "interest", "reached", "fetched"),
        *("spent", "leader", "may_be_deleted", "window"),
    )

    def __init__(self, place: Place, selection: Selection, tick: int, interest: Interest) -> None:
        self.place, self.selection, self.tick = place, selection, tick  # when its answer came
        self.interest = interest
        self.reached = place.reached()
        self.fetched: list[tuple[Source, Link]] = []  # as `reached`, for a later call that gave the rows of a cursor
        self.spent: tuple[object, ...] = ()  # the columns and the calls of the writes with which it has given a finding
        self.leader: Selection | None = None  # whose rows the call gave, if this only loaded others that go with them
        self.may_be_deleted = False  # its rows, by its own task
        self.window: Window | None = None  # once it has borne on a write

    def follow(self, previous: "Read") -> None:
        """An ORM loads those by a join, or by further queries with an IN."""
        leader, own = previous.leader or previous.selection, self.selection
        calls = zip(previous.reached, self.reached, strict=False)  # a library's own task sees fewer of them
        if own.is_only_a_test or any(one.point is not other.point for (one, _), (other, _) in calls):
            return
        is_another_query = (own.table, _columns_of(own)) != (leader.table, _columns_of(leader))
        has_an_in = any(condition.test == "in" for condition in own.where)
        if previous.place is self.place or (is_another_query and has_an_in):
            self.leader = leader

    def call(self) -> int:
        """Tells apart the calls that hold reads. Not by their source: the test of a `while` is compiled twice."""
        return id(self.reached[-1][0].point)

    def repeats(self, earlier: "Read") -> bool:
        is_same_call = earlier.call() == self.call() and earlier.place.actor is self.place.actor
        old, new = earlier.selection, self.selection
        return is_same_call and (old.where, old.joined, old.columns) == (new.where, new.joined, new.columns)

    def is_spent_on(self, write: "Write") -> bool:
        if not self.spent:
            return False
        return write.place.source in self.spent or all(column in self.spent for column in write.mutation.values)

    def is_held(self) -> bool:
        holders = self.reached[-1:] + self.fetched[-1:]
        return any(source.is_wanted and link.call and link.call.frame is not None for source, link in holders)

    def rows_reach(self) -> list[Source]:
        return [source for source, _ in self.fetched or self.reached]

    def lasts(self) -> bool:
        """Whether it still counts when its statement has run again."""
        source = self.reached[-1][0]
        return not source.bit & source.function.plan.replaced


def _columns_of(query: Selection) -> list[str]:
    return [condition.column for condition in query.where]


class Write:
    __slots__ = (
        *("place", "mutation", "fixed", "reads", "assigned", "looks", "has_lost_looks", "added"),
        *("tick", "not_before", "is_void"),
    )

    def __init__(self, place: Place, mutation: Mutation, reads: list[Read]) -> None:
        self.place, self.mutation, self.reads = place, mutation, reads
        self.fixed = keys_in(mutation.where)
        self.assigned: dict[str, Access] = {}  # where the task set the attributes that have these columns' names
        self.looks: dict[str, list[Look]] = {}  # and where it read them
        self.added: list[Place] = []  # where it gave an ORM new rows of this table
        self.not_before, self.tick = place.access.tick, 0  # it took effect between these two
        self.is_void = self.has_lost_looks = False
