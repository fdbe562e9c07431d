"""Django's ORM, on any of its databases. It runs on a thread, for the task that waits for it.

Its public `execute_wrappers` would show in the program's own list of them, and sees neither rows nor commits.
"""

from functools import partial
from typing import Any

from awaitsan.stores.drivers import noting_end, noting_statement
from awaitsan.stores.hooks import Finish, Hooks
from awaitsan.stores.places import Place
from awaitsan.stores.shapes import Result
from awaitsan.stores.sql import Connection

_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite", "mysql": "mysql"}


def _of(hooks: Hooks, database: Any) -> Connection:
    settings = database.settings_dict
    return hooks.connection(
        database,
        _DIALECTS.get(database.vendor, ""),
        lambda: (settings["HOST"], settings["PORT"], str(settings["NAME"])),
    )


def hook_cursor(hooks: Hooks, utils: Any) -> None:
    def begin(is_many: bool, place: Place | None, /, wrapper: Any, sql: object, given: Any, *_: Any) -> Finish | None:
        database, cursor = wrapper.db, wrapper.cursor
        return noting_statement(
            _of(hooks, database),
            place,
            sql,
            given if is_many else [given],
            lambda _: Result(changed=-1 if cursor.description else cursor.rowcount, cursor=database),
            lambda: database.in_atomic_block or not database.autocommit,
        )

    hooks.wrap(utils.CursorWrapper, "_execute", partial(begin, False))
    hooks.wrap(utils.CursorWrapper, "_executemany", partial(begin, True))


def hook_transactions(hooks: Hooks, base: Any) -> None:
    def begin(commits: bool, place: Place | None, /, database: Any) -> Finish:
        return noting_end(_of(hooks, database), commits)

    for name in ("_commit", "_rollback", "_close"):
        hooks.wrap(base.BaseDatabaseWrapper, name, partial(begin, name == "_commit"), needs_place=False)


def hook_results(hooks: Hooks, compilers: Any) -> None:
    def begin(place: Place | None, /, compiler: Any, *_: Any, **__: Any) -> Finish:
        database = compiler.connection
        ours = _of(hooks, database)
        ours.fetched(None, database, Result())  # a query that can match nothing sends no statement
        return lambda result, error: ours.fetched(None, database, Result(None if error else _rows_in(result)))

    hooks.wrap(compilers.SQLCompiler, "execute_sql", begin, needs_place=False)


def _rows_in(result: object) -> list[Any] | None:
    """One row, none, or a list of chunks. Anything else is still to be fetched."""
    if type(result) is list:
        return [row for chunk in result[:1] for row in chunk] if len(result) < 2 else None
    return [result] if type(result) is tuple else [] if result is None else None
