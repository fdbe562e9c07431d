"""SQLAlchemy, through its public events and methods."""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from awaitsan.backends.patching import after
from awaitsan.faults import fault
from awaitsan.stores.hooks import Hooks
from awaitsan.stores.identities import ByIdentity
from awaitsan.stores.ledger import Account
from awaitsan.stores.places import Place
from awaitsan.stores.servers import server_at
from awaitsan.stores.sessions import Users
from awaitsan.stores.shapes import Result
from awaitsan.stores.sql import Connection
from awaitsan.stores.values import token_of_field
from awaitsan.watching.layouts import namespace_of

_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite", "mysql": "mysql", "mariadb": "mysql"}
_MOST_ADDED = 64


class Alchemy:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._sent: dict[int, Place | None] = {}  # by connection
        self._servers = ByIdentity[object]()  # once for each engine, which has fixed a relative path too
        self._users: WeakKeyDictionary[object, Users] = WeakKeyDictionary()  # by session, before it has a connection

    def hook_core(self, sqlalchemy: Any) -> None:
        listeners: dict[str, Callable[..., object]] = {
            "before_cursor_execute": self._sending,
            "after_cursor_execute": self._ran,
            "handle_error": self._failed,
            "commit": self._commit,
            "rollback": lambda connection: self._of(connection).roll_back(),
        }
        for name, listener in listeners.items():
            sqlalchemy.event.listen(sqlalchemy.engine.Engine, name, self._guarded(listener))
        after(sqlalchemy.engine.Transaction, "commit", self._guarded(self._committed))

    def hook_orm(self, orm: Any) -> None:
        listeners: dict[str, Callable[..., object]] = {
            "transient_to_pending": self._added,
            "after_begin": self._began,
            "after_transaction_end": self._ended,
        }
        for name, listener in listeners.items():
            sys.modules["sqlalchemy"].event.listen(orm.Session, name, self._guarded(listener))

    def _guarded(self, listener: Callable[..., object]) -> Callable[..., None]:
        def guarded(*arguments: Any) -> None:
            try:
                if self._hooks.is_on():
                    listener(*arguments)
            except Exception as error:
                fault(error)

        return guarded

    def _of(self, connection: Any) -> Connection:
        if (ours := self._hooks.known(connection)) is None:
            dialect = _DIALECTS.get(connection.dialect.name, "")
            if (server := self._servers.get(connection.dialect)) is None:
                self._servers.put(connection.dialect, server := _server_of(dialect, connection.engine))
            ours = self._hooks.connection(connection, dialect, lambda: server)
        return ours

    def _sending(self, connection: Any, *_: object) -> None:
        place = self._sent[id(connection)] = self._hooks.ledger.places.here(sys._getframe(2))
        if place is not None:
            self._of(connection).users.add(place)

    def _ran(self, connection: Any, cursor: Any, statement: str, given: Any, context: Any, is_many: bool) -> None:
        place, description, ours = self._sent.pop(id(connection), None), cursor.description, self._of(connection)
        rows = getattr(cursor, "_rows", None) if description and not _is_streamed(cursor) else None
        count = len(rows) if rows is not None else -1 if description else cursor.rowcount
        ours.ran(place, statement, _sets_of(given), Result(rows, (item[0] for item in description or ()), count))
        if "AUTOCOMMIT" in (connection.get_execution_options().get("isolation_level"), _default_isolation(connection)):
            ours.commit(is_known=True)
        if self._hooks.hold is not None and place is not None and connection.dialect.is_async:
            if held := self._hooks.hold(place):
                sys.modules["sqlalchemy.util"].await_only(held)

    def _failed(self, context: Any) -> None:
        if context.connection is not None:
            ours, place = self._of(context.connection), self._sent.pop(id(context.connection), None)
            ours.commit_failed()
            if context.statement:
                ours.failed(place, context.statement, _sets_of(context.parameters), context.original_exception)

    def _commit(self, connection: Any) -> None:
        """The event comes first. There is none to say that it worked."""
        ours = self._of(connection)
        if place := self._hooks.ledger.places.here(sys._getframe(2)):
            ours.users.add(place)
        ours.commit(is_known=False)

    def _committed(self, result: None, transaction: Any) -> None:
        if ours := self._hooks.known(transaction.connection):
            ours.committed()  # which has nothing to do for a savepoint

    def _added(self, session: object, instance: object) -> None:
        """The check that governs a new row stands around `add`, and may not around the flush."""
        ledger, table = self._hooks.ledger, getattr(type(instance), "__table__", None)
        if place := ledger.places.here(sys._getframe(2)):
            self._users.setdefault(session, Users(ledger)).add(place)
            if table is not None and place.actor.stores is not None:
                name = str(getattr(table, "name", "")).lower()
                row = {key: token_of_field(value) for key, value in list((namespace_of(instance) or {}).items())}
                added = ledger.account_of(place.actor).added
                added.setdefault(name, deque(maxlen=_MOST_ADDED)).append((place, row))

    def _began(self, session: object, transaction: object, connection: Any) -> None:
        if session in self._users:
            self._of(connection).users = self._users[session]

    def _ended(self, session: object, transaction: Any) -> None:
        if transaction.parent is None:
            self._users.pop(session, None)
            if isinstance(account := self._hooks.ledger.watch.roster.running().stores, Account):
                account.added.clear()

    def reset(self) -> None:
        self._sent, self._users = {}, WeakKeyDictionary()


def _server_of(dialect: str, engine: Any) -> object:
    url = engine.url
    if url.database in (None, "", ":memory:") and url.host is None:
        return id(engine.pool)
    return server_at(dialect, url.host or url.query.get("host"), url.port or url.query.get("port"), url.database)


def _default_isolation(connection: Any) -> object:
    return getattr(connection.dialect, "_on_connect_isolation_level", None)


def _is_streamed(cursor: Any) -> bool:
    return bool(getattr(cursor, "server_side", False))


def _sets_of(given: Any) -> list[Any]:
    is_many = type(given) is list and given and isinstance(given[0], tuple | list | dict)
    return list(given) if is_many else [given]
