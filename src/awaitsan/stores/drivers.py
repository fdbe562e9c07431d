"""asyncpg, aiosqlite and psycopg, where a program or another ORM uses them directly."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from awaitsan.stores.hooks import Finish, Hooks
from awaitsan.stores.places import Place
from awaitsan.stores.servers import server_at
from awaitsan.stores.shapes import MOST_ROWS, Result, names_in
from awaitsan.stores.sql import Connection

_FETCHES = ("fetchone", "fetchmany", "fetchall")


def noting_statement(
    ours: Connection,
    place: Place | None,
    statement: object,
    parameter_sets: object,
    result_of: Callable[[Any], Result],
    is_in_transaction: Callable[[], bool],
) -> Finish | None:
    # An iterator of parameters must not be consumed.
    sets = parameter_sets if type(parameter_sets) in (list, tuple) and parameter_sets else [()]
    assert isinstance(sets, list | tuple)

    def finish(result: Any, error: BaseException | None) -> None:
        if error is None:
            ours.ran(place, str(statement), sets, result_of(result))
            if not is_in_transaction():
                ours.commit(is_known=True)
        elif isinstance(error, Exception):
            ours.failed(place, str(statement), sets, error)
            if not is_in_transaction():
                ours.roll_back()

    return finish if type(statement) is str else None


def noting_end(ours: Connection, commits: bool) -> Finish:
    return lambda result, error: ours.commit(is_known=True) if commits and error is None else ours.roll_back()


def hook_asyncpg(hooks: Hooks, asyncpg: Any) -> None:
    def begin(
        name: str, place: Place | None, /, link: Any, query: object = None, *given: Any, **_: Any
    ) -> Finish | None:
        ours = hooks.connection(link, "postgres", partial(_asyncpg_server, link))
        sets = given[0] if name == "executemany" and given else [given]
        return noting_statement(ours, place, query, sets, partial(_asyncpg_result, name), lambda: _is_open(link))

    for name in ("execute", "executemany", "fetch", "fetchrow", "fetchval"):
        hooks.wrap(asyncpg.Connection, name, partial(begin, name))


def _asyncpg_server(link: Any) -> object:
    host, port = link._addr if type(link._addr) is tuple else (link._addr, None)
    return server_at("postgres", host, port, link._params.database)


def _is_open(link: Any) -> bool:
    return bool(not link.is_closed() and link.is_in_transaction())


def _asyncpg_result(method: str, result: Any) -> Result:
    if method == "execute":  # its status ends with the number of rows
        count = str(result).rpartition(" ")[2]
        return Result(changed=int(count) if count.isdigit() else -1)
    if method == "executemany" or (method == "fetchval" and result is None):
        return Result()
    rows: Any = (
        result if method == "fetch" else [] if result is None else [result if method == "fetchrow" else (result,)]
    )
    return Result(rows, names_in(rows))


def hook_aiosqlite(hooks: Hooks, aiosqlite: Any) -> None:
    def begin(place: Place | None, /, link: Any, function: Any, *given: Any, **_: Any) -> Finish | None:
        name = getattr(function, "__name__", "")
        ours = hooks.connection(link, "sqlite", partial(_sqlite_file, link))
        if name in ("commit", "rollback", "executescript"):  # a script commits what came before it
            return noting_end(ours, name != "rollback")
        if name in _FETCHES:
            cursor = function.__self__
            return lambda rows, error: None if error else ours.fetched(place, cursor, _fetched(cursor, rows, name))
        if name in ("execute", "executemany", "_execute_fetchall", "_execute_insert") and given:
            sets = given[1] if name == "executemany" and len(given) > 1 else [given[1] if len(given) > 1 else ()]
            return noting_statement(ours, place, given[0], sets, _sqlite_result, partial(_may_be_in_transaction, link))
        return None

    hooks.wrap(aiosqlite.Connection, "_execute", begin)


def _may_be_in_transaction(link: Any) -> bool:
    try:
        return bool(link._connection and link.in_transaction)
    except sys.modules["sqlite3"].ProgrammingError:  # its thread has closed it since, perhaps after a commit
        return True


def _sqlite_file(link: Any) -> object:
    connector = link._connector
    cells = dict(zip(connector.__code__.co_freevars, connector.__closure__ or (), strict=True))
    path = str(cells["database"].cell_contents) if "database" in cells else ""
    return id(link) if path in ("", ":memory:") else server_at("sqlite", None, None, path)


def _sqlite_result(result: Any) -> Result:
    if type(result) is list:
        return Result(result, names_in(result))
    if getattr(result, "description", None):
        return Result(cursor=result)
    return Result(changed=getattr(result, "rowcount", -1))


def _fetched(cursor: Any, rows: Any, method: str) -> Result:
    if method == "fetchmany" and rows:
        return Result()  # there may be more
    rows = rows if method != "fetchone" else [] if rows is None else [rows]
    return Result(rows, [item[0] for item in cursor.description or ()])


def _composed(sql: Any, query: Any) -> str:
    """The text of an `sql.SQL` and its like. Not by `as_string`, which runs the program's adapters."""
    kind = type(query)
    if kind is sql.Composed:
        return "".join([_composed(sql, part) for part in query])
    if kind is sql.Identifier:
        return ".".join(['"' + name.replace('"', '""') + '"' for name in query._obj])
    if kind is sql.Placeholder:
        return f"%({query._obj})s" if query._obj else "%s"
    if kind is sql.Literal:
        value = query._obj
        if type(value) is str:
            return "'" + value.replace("'", "''") + "'"
        return str(value) if type(value) is int else ":unknown"
    text: str = query._obj if kind is sql.SQL else query if kind is str else ""
    return text


def hook_psycopg(hooks: Hooks, psycopg: Any) -> None:
    def of(link: Any) -> Connection:
        return hooks.connection(
            link, "postgres", lambda: server_at("postgres", link.info.host, link.info.port, link.info.dbname)
        )

    def execute(
        is_many: bool, place: Place | None, /, cursor: Any, query: object = None, params: Any = (), **_: Any
    ) -> Finish | None:
        link = cursor.connection
        if link.closed:
            return None
        return noting_statement(
            of(link),
            place,
            _composed(psycopg.sql, query),
            params if is_many else [params],
            lambda _: Result([] if cursor.rowcount == 0 else None, (), cursor.rowcount, cursor),
            lambda: link.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE,
        )

    def fetch(method: str, place: Place | None, /, cursor: Any, *_: object, **__: object) -> Finish:
        def finish(rows: Any, error: BaseException | None) -> None:
            result = _fetched(cursor, rows, method) if error is None and cursor.rowcount <= MOST_ROWS else Result()
            of(cursor.connection).fetched(place, cursor, result)

        return finish

    def end(commits: bool, place: Place | None, /, link: Any) -> Finish | None:
        ours = hooks.known(link)
        return None if ours is None else noting_end(ours, commits)

    def enter(place: Place | None, /, block: Any) -> Finish:
        def finish(result: object, error: BaseException | None) -> None:
            of(block.connection).save("")
            of(block.connection).users.begin(place)

        return finish

    def leave(place: Place | None, /, block: Any, kind: object = None, *_: object) -> Finish:
        def finish(result: object, error: BaseException | None) -> None:
            ours = of(block.connection)
            if kind is not None or error is not None or block.force_rollback:
                ours.roll_back_to("")
            ours.release("")
            if block.connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                ours.commit(is_known=True)

        return finish

    hooks.wrap(psycopg.AsyncCursor, "execute", partial(execute, False))
    hooks.wrap(psycopg.AsyncCursor, "executemany", partial(execute, True))
    for method in _FETCHES:
        hooks.wrap(psycopg.AsyncCursor, method, partial(fetch, method))
    hooks.wrap(psycopg.AsyncConnection, "commit", partial(end, True))
    hooks.wrap(psycopg.AsyncConnection, "rollback", partial(end, False))
    hooks.wrap(psycopg.AsyncTransaction, "__aenter__", enter)
    hooks.wrap(psycopg.AsyncTransaction, "__aexit__", leave)
