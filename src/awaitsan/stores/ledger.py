"""Keeps each task's reads of stores and everyone's latest writes, and finds the writes that fell in between."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from weakref import WeakValueDictionary

from awaitsan.finding import Store
from awaitsan.rules.case import UNKNOWN
from awaitsan.rules.stores import Change
from awaitsan.stores.accesses import Interest, Read, Write
from awaitsan.stores.conflicts import searches_for_conflicts
from awaitsan.stores.journal import Journal, Search
from awaitsan.stores.judge import find_race, is_a_rival
from awaitsan.stores.naming import keyed_after, named_after
from awaitsan.stores.objects import assignments_behind, follow_objects, has_left_out, looks_at, note_saved, places_of
from awaitsan.stores.origins import Crossing, crossing_of
from awaitsan.stores.places import Place, Places
from awaitsan.stores.rows import THROUGH, Mutation, Row, Selection, Table
from awaitsan.watching.contention import was_waited_for
from awaitsan.watching.race import Race
from awaitsan.watching.records import Access, Actor, Columns
from awaitsan.watching.sites import CONTENDED, RAN, SUSPENDED
from awaitsan.watching.stamps import Watch

MOST_WRITES = 4096
_MOST_COMPARISONS = 262_144  # of a write with a read and another write, in one commit
_LATEST_TABLES = 256  # that one task has read
MOST_TABLES_HELD = 4096  # before those, where a call still holds the read
_LATEST_READS = 16  # of one table, by one task
_MOST_OLDER_READS = 256  # of those that a call still holds
_MOST_HELPERS = 8  # between a client and the call that holds a window, as far as coverage tells them apart
_MOST_WAYS = 4096
_PARTIAL = Search(lambda write, _: (write.mutation.is_partial,), "", (True,))


@dataclass(slots=True)
class Account:
    """What one actor has done that a later write of its own may rest on."""

    reads: dict[Table, list[Read]] = field(default_factory=dict)
    most_tables: int = 2 * _LATEST_TABLES  # before they are weeded
    added: dict[object, deque[tuple[Place, Row]]] = field(default_factory=dict)  # new rows of an ORM, by table name
    last_query: Read | None = None
    last_file: Place | None = None  # where it wrote one


class Ledger:
    def __init__(self, watch: Watch) -> None:
        self.watch, self.places = watch, Places(watch)
        self.on_write: Callable[[Access, Mutation], None] | None = None
        self._comparisons = 0
        self._crossings: dict[tuple[object, ...], Crossing | None] = {}  # by the calls that lead to a read and a write
        self.reset()

    def reset(self) -> None:
        self._writes: dict[Table, Journal] = {}
        self._interests: WeakValueDictionary[Table, Interest] = WeakValueDictionary()
        self._order: deque[Table] = deque()

    def account_of(self, actor: Actor) -> Account:
        if not isinstance(actor.stores, Account):
            actor.stores = Account()
        assert isinstance(actor.stores, Account)
        return actor.stores

    def read(self, place: Place, selection: Selection) -> Read:
        interest = self._interests.setdefault(selection.table, Interest())
        read = Read(place, selection, self.watch.roster.next_tick(), interest)
        if selection.table.store is Store.SQL:
            own = self.account_of(place.actor)
            previous, own.last_query = own.last_query, read
            if previous is not None:
                read.follow(previous)
        parent = place.actor.parent
        is_for_parent = parent is not None and read.reached[-1][1].call is not None
        is_for_parent = is_for_parent and getattr(read.reached[-1][1].call, "actor", None) is parent
        for actor in (place.actor, parent) if parent is not None and is_for_parent else (place.actor,):
            account = self.account_of(actor)
            if selection.table.store is Store.SQL:
                follow_objects(actor, selection)
            earlier = [item for item in account.reads.pop(selection.table, ()) if not read.repeats(item)]
            account.reads[selection.table] = self._thinned([*earlier, read])
            if len(account.reads) > account.most_tables:
                self._weed(account)
        if (job := self.watch.roster.running()).is_worker and place.actor in (job.parent, job.submitter):
            job.columns = place.actor.columns
        for observer in self.watch.observers:
            observer.opened(place.as_first())
        return read

    def note_deleting(self, place: Place, table: Table) -> None:
        """Whether or not it finds the rows still there."""
        for read in self.account_of(place.actor).reads.get(table, ()):
            read.may_be_deleted = True

    def is_read(self, table: Table) -> bool:
        return table in self._interests

    def _weed(self, account: Account) -> None:
        tables = list(account.reads.items())
        lasting = _lasting([read for _, reads in tables for read in reads])
        older = [(table, reads) for table, reads in tables[:-_LATEST_TABLES] if not lasting.isdisjoint(reads)]
        self.watch.locations.forgotten += len(older[:-MOST_TABLES_HELD])
        account.reads = dict(older[-MOST_TABLES_HELD:] + tables[-_LATEST_TABLES:])
        account.most_tables = 2 * len(account.reads)

    def _thinned(self, reads: list[Read]) -> list[Read]:
        if len(reads) <= _LATEST_READS:
            return reads
        lasting = _lasting(reads)
        older = [read for read in reads[:-_LATEST_READS] if read in lasting]
        self.watch.locations.forgotten += len(older) > _MOST_OLDER_READS
        return older[-_MOST_OLDER_READS:] + reads[-_LATEST_READS:]

    def write(self, place: Place, mutation: Mutation) -> Write:
        """It counts once it is committed."""
        actor, waiting = place.actor, place.actor.parent if place.actor.waiter is not None else None
        accounts = [item.stores for item in (waiting, actor) if item is not None and isinstance(item.stores, Account)]
        reads = [read for account in accounts for read in account.reads.get(mutation.table, ())]
        if mutation.unnamed:
            mutation = named_after(mutation, [read.selection for read in reads])
        elif mutation.guesses_its_key:
            mutation = keyed_after(mutation, [read.selection for read in reads])
        if reads and mutation.change is Change.INSERT:
            joined = (condition for read in reads if read.place.actor is actor for condition in read.selection.joined)
            mutation.asked = frozenset([item for item in joined if item.test == THROUGH and item.value is not UNKNOWN])
        write = Write(place, mutation, reads)
        if reads:
            columns = actor.columns or Columns()
            write.assigned = assignments_behind(mutation, columns)
            write.looks = looks_at(mutation, columns, self.watch.calls)
            write.has_lost_looks = has_left_out(mutation, columns)
            if mutation.change is Change.INSERT:
                write.added = places_of(mutation, accounts[-1].added.get(mutation.table.name, ()))
            self._note_windows(write)
            _note_waiters(write)
        return write

    def _note_windows(self, write: Write) -> None:
        writing: list[object] = [link.source for link in write.place.stack[:_MOST_HELPERS]]
        writing += [(item.site, item.callers and item.callers.source) for item in write.assigned.values()]
        for read in write.reads:
            first, then = read.place.access, write.place.access
            is_in_one_step = first.step == then.step and read.selection.table.store is Store.FILE
            if is_in_one_step and first.era == then.era:
                continue
            way = (*[source for source, _ in read.reached[:_MOST_HELPERS]], None, *writing)
            if way not in self._crossings or (self.watch.observers and self._crossings.get(way) is None):
                if len(self._crossings) > _MOST_WAYS:
                    self._crossings.clear()
                self._crossings[way] = crossing_of(read, write)
            if (crossing := self._crossings.get(way)) is not None:
                read.window = crossing.window
                crossing.window.reach(RAN if is_in_one_step else SUSPENDED)
                for observer in self.watch.observers:
                    observer.crossed(first.site, crossing.holder, crossing.act)

    def commit(self, writes: list[Write], is_known: bool = False) -> list[tuple[Race, Write]]:
        """Returns each race with the other write, which a failed commit may yet make void.

        With `is_known`, the store has already carried them out, some time after they were sent.
        """
        tick, races = self.watch.roster.next_tick(), list[tuple[Race, Write]]()
        self._comparisons = 0
        # Tasks that share a connection share its transaction, where each write takes effect for the others at once.
        for _, of_one_task in groupby(writes, lambda write: is_known and write.place.actor):
            run = list(of_one_task)
            races += self._races_of(run)
            self._enter(run, tick, is_known)
        return races

    def races_of_refused(self, writes: list[Write]) -> list[tuple[Race, Write]]:
        self._comparisons = 0
        return list(self._races_of(writes))

    def _enter(self, writes: list[Write], tick: int, is_known: bool) -> None:
        for write in writes:
            write.not_before, write.tick = (write.not_before, tick) if is_known else (tick, sys.maxsize)
            note_saved(write.mutation, write.assigned)
            write.reads, write.assigned, write.looks, write.added = [], {}, {}, []
            self._writes.setdefault(write.mutation.table, Journal([])).writes.append(write)
            self._order.append(write.mutation.table)
            if self.on_write is not None:
                self.on_write(write.place.access, write.mutation)
        while len(self._order) > MOST_WRITES:
            self._expire(self._order.popleft())

    def _expire(self, table: Table) -> None:
        """Its oldest write. They go once they are a fifth of all."""
        if (journal := self._writes.get(table)) is None:
            return
        journal.expired += 1
        if 5 * journal.expired < len(journal.writes):
            return
        if left := journal.writes[journal.expired :]:
            self._writes[table] = Journal(left)
        else:
            self._writes.pop(table, None)
        if (interest := self._interests.get(table)) is not None:
            for write in journal.writes[: journal.expired]:
                interest.note_lost(write)

    def _races_of(self, writes: list[Write]) -> Iterator[tuple[Race, Write]]:
        """Each write meets each that came after its task's read. Two large batches would hold up the loop for long."""
        for write in writes:
            reads = [
                read for read in write.reads if read.tick > self.watch.roster.epoch and not read.is_spent_on(write)
            ]
            if not reads:
                continue
            if self._comparisons > _MOST_COMPARISONS:
                self.watch.locations.forgotten += any(read.is_held() for read in reads)
                continue
            if found := self._race_of(write, reads):
                yield found

    def _race_of(self, write: Write, reads: list[Read]) -> tuple[Race, Write] | None:
        found, has_gaps = None, False
        if (latest := next(self._rivals(write, reads, [[]]), None)) is not None:
            others = list(self._rivals(write, reads, searches_for_conflicts([read.selection for read in reads], write)))
            self._comparisons += len(others) * (len(reads) - 1)
            found = find_race(write, reads, others) if others else None
            has_gaps = found is None and (
                write.has_lost_looks
                or write.mutation.is_partial
                or any(other.mutation.is_partial for other in self._rivals(write, reads, [[_PARTIAL]]))
            )
            for read in reads:
                if (window := read.window) is not None and latest.tick > read.tick:
                    window.reach(CONTENDED)
        for read in reads:
            if (has_gaps or read.interest.has_lost_a_rival_of(write.place.actor, read.tick)) and read.is_held():
                self.watch.locations.forgotten += 1
                break
        return found

    def _rivals(self, write: Write, reads: list[Read], needs: list[list[Search]]) -> Iterator[Write]:
        """Of any of the reads, the latest first."""
        journal = self._writes.get(write.mutation.table)
        since = min(read.place.access.tick for read in reads)
        latest = max(reads, key=lambda read: read.place.access.tick)
        for other in () if journal is None else journal.since(since, write.place.actor, needs):
            self._comparisons += 1
            if is_a_rival(other, write, latest):
                yield other

    def report(self, races: list[tuple[Race, Write]]) -> None:
        for race, other in races:
            if not other.is_void:
                self.watch.judge.report(race)


def _note_waiters(write: Write) -> None:
    """A rival that a lock keeps out of a window writes nothing there, and has still contended for it."""
    for read in write.reads:
        window = read.window
        if window is not None and window.reached == SUSPENDED and was_waited_for(read.place.actor, read.tick):
            window.reach(CONTENDED)


def _lasting(reads: list[Read]) -> set[Read]:
    """Those that a call still holds, less those that a later run of their statement has replaced."""
    last_runs = {read.call(): read.place for read in reads}
    return {read for read in reads if read.is_held() and (read.lasts() or read.place is last_runs[read.call()])}
