"""One database connection, whichever client it belongs to: its statements and its transaction."""

import re
from collections.abc import Sequence
from typing import Any

from awaitsan.finding import Store
from awaitsan.rules.stores import Change
from awaitsan.stores.accesses import Read, Write
from awaitsan.stores.identities import ByIdentity
from awaitsan.stores.ledger import MOST_WRITES, Ledger
from awaitsan.stores.parsing import Parser
from awaitsan.stores.places import Place
from awaitsan.stores.rows import MOST_AT_ONCE, Locks, Selection, Table
from awaitsan.stores.sessions import Users
from awaitsan.stores.shapes import ReadShape, Result, Shape
from awaitsan.watching.race import Race

_OPENING = re.compile(r"(?:/\*.*?\*/|--[^\n]*\n|[(\s])*+(\w+)", re.DOTALL)
_SAVEPOINT = re.compile(r"""(?i)(?:\s+(?:WORK|TRANSACTION)\b)?(\s+TO\b)?(?:\s+SAVEPOINT\b)?\s*["'`]?([^\s;"'`]*)""")
_PARSED = frozenset({"SELECT", "INSERT", "UPDATE", "DELETE", "WITH"})
_ERRORS_ABOVE = frozenset({"IntegrityError", "DBAPIError", "SQLAlchemyError"})


class Connection:
    def __init__(self, ledger: Ledger, parser: Parser, server: object, dialect: str) -> None:
        self._ledger, self._parser, self._server, self._dialect = ledger, parser, (dialect, server), dialect
        self._writes: list[Write] = []
        self._savepoints: list[tuple[str, int]] = []  # each with the number of writes before it
        self._locks = Locks()
        self._answered = 0  # the tick of its latest answer
        self.users = Users(ledger)
        self.gives_objects = False
        self._committing: tuple[list[Write], list[tuple[Race, Write]]] = [], []
        self._unfetched: ByIdentity[list[tuple[ReadShape, Read]]] = ByIdentity()  # by their cursor

    def _shape(self, place: Place | None, statement: str) -> Shape:
        opening = _OPENING.match(statement)
        word = opening[1].upper() if opening else ""
        if opening and word == "REPLACE":  # sqlglot knows only the long form
            word, statement = "INSERT", f"INSERT OR {statement[opening.start(1) :]}"
        if word in _PARSED:
            return self._parser.shape_of(statement, self._dialect)
        savepoint = _SAVEPOINT.match(statement, opening.end() if opening else 0)
        assert savepoint is not None
        if word in ("BEGIN", "START"):
            self.users.begin(place)
        elif word == "SAVEPOINT":
            self.save(savepoint[2].lower())
        elif word == "RELEASE":
            self.release(savepoint[2].lower())
        elif word == "ROLLBACK" and savepoint[1]:
            self.roll_back_to(savepoint[2].lower())
        elif word in ("ROLLBACK", "ABORT"):
            self.roll_back()
        return Shape()

    def ran(self, place: Place | None, statement: str, parameter_sets: Sequence[Any], result: Result) -> None:
        shape, reads = self._shape(place, statement), list[tuple[ReadShape, Read]]()
        if result.cursor is not None:  # even with no reads, since it replaces the cursor's earlier statement
            self._unfetched.put(result.cursor, reads)
        if place is None:
            return
        for read in shape.reads:
            selection = read.filled(Table(Store.SQL, self._server, read.table), parameter_sets[0], result)
            selection.gives_objects = self.gives_objects
            if read.locks and selection.rows != []:
                selection.locked_by = self._locks
            reads.append((read, self._ledger.read(place, selection)))
        for write in shape.writes:
            if write.change is Change.DELETE:
                self._ledger.note_deleting(place, Table(Store.SQL, self._server, write.table))
        if changed := shape.changed_by(result):
            if shape.writes:
                self.users.add_writer(place)
            # With a lower count, nothing says which of the new rows were ignored.
            optional = sum(write.is_conditional for write in shape.writes) * len(parameter_sets)
            self._writes += self._writes_of(place, shape, parameter_sets, changed >= max(optional, 1))
            self._drop_oldest()
        else:
            self._note_no_row(place, shape, parameter_sets[0])
        self._answered = self._ledger.watch.roster.next_tick()

    def _note_no_row(self, place: Place, shape: Shape, given: Any) -> None:
        """An UPDATE that changes nothing has found that there is no such row."""
        for write in shape.writes:
            if write.change is Change.SET and not write.may_insert:
                update = write.filled(Table(Store.SQL, self._server, write.table), given, False)
                self._ledger.read(place, Selection(update.table, update.where, (), [], is_only_a_test=True))

    def _drop_oldest(self) -> None:
        """One write for each table stays, to say that there were more."""
        if len(self._writes) > 2 * MOST_WRITES:
            last_of_table = {write.mutation.table: write for write in self._writes[:-MOST_WRITES]}
            for write in last_of_table.values():
                write.mutation.is_partial = True
            dropped = len(self._writes) - MOST_WRITES - len(last_of_table)
            self._writes[:-MOST_WRITES] = last_of_table.values()
            self._savepoints = [(name, max(0, position - dropped)) for name, position in self._savepoints]

    def fetched(self, place: Place | None, cursor: object, result: Result) -> None:
        for shape, read in self._unfetched.pop(cursor) or ():
            shape.note_result(read.selection, result)
            read.fetched = [] if place is None else place.reached()

    def _writes_of(self, place: Place, shape: Shape, parameter_sets: Sequence[Any], is_counted: bool) -> list[Write]:
        mutations = [
            write.filled(Table(Store.SQL, self._server, write.table), given, is_counted)
            for write in shape.writes[:MOST_AT_ONCE]
            for given in parameter_sets[:MOST_AT_ONCE]
        ]
        for mutation in mutations:
            mutation.is_partial |= max(len(shape.writes), len(parameter_sets)) > MOST_AT_ONCE
        writes = [self._ledger.write(place, mutation) for mutation in mutations]
        for write in writes:  # it waited its turn, if another task was using the connection
            write.not_before = max(write.not_before, self._answered)
        return writes

    def failed(self, place: Place | None, statement: str, parameter_sets: Sequence[Any], error: BaseException) -> None:
        if place is not None and (_is_unique_violation(error) or _is_unique_violation(error.__cause__)):
            # A library above the driver raises a class of its own, by the name that the DB-API gives.
            names = frozenset([kind.__name__ for kind in type(error).__mro__]) | _ERRORS_ABOVE
            writes = self._writes_of(place, self._shape(place, statement), parameter_sets, True)
            for write in writes:
                write.mutation.refused_with = names
            self._ledger.report(self._ledger.races_of_refused(writes)[:1])

    def save(self, name: str) -> None:
        self._savepoints.append((name, len(self._writes)))

    def release(self, name: str) -> None:
        del self._savepoints[self._depth_of(name) :]

    def roll_back_to(self, name: str) -> None:
        """The savepoint itself stays."""
        depth = self._depth_of(name)
        if depth < len(self._savepoints):
            del self._writes[self._savepoints[depth][1] :], self._savepoints[depth + 1 :]

    def _depth_of(self, name: str) -> int:
        depths = range(len(self._savepoints))
        return next((depth for depth in reversed(depths) if self._savepoints[depth][0] == name), len(depths))

    def roll_back(self) -> None:
        self._locks.are_held = False
        self._writes, self._savepoints, self._locks = [], [], Locks()
        self.users.clear()

    def commit(self, is_known: bool) -> None:
        """Unless it `is_known` to have worked, `committed` or `commit_failed` must follow."""
        writes, self._writes = self._writes, []
        if writes:
            self._committing = writes, self._ledger.commit(writes, is_known)
        self.roll_back()
        if is_known:
            self.committed()

    def committed(self) -> None:
        (writes, races), self._committing = self._committing, ([], [])
        for write in writes:
            write.tick = min(write.tick, self._ledger.watch.roster.next_tick())
        self._ledger.report(races)

    def commit_failed(self) -> None:
        (writes, _), self._committing = self._committing, ([], [])
        for write in writes:
            write.is_void = True


def _is_unique_violation(error: BaseException | None) -> bool:
    code = (
        getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or getattr(error, "sqlite_errorname", None)
    )
    is_mysql_duplicate = error is not None and error.args[:1] == (1062,)
    return code in ("23505", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY") or is_mysql_duplicate
