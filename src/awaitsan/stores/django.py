"""Django's ORM, on any of its databases. It runs on a thread, for the task that waits for it.

Its public `execute_wrappers` would show in the program's own list of them, and sees neither rows nor commits.
"""

import sys
from functools import partial
from traceback import walk_stack
from typing import Any

from awaitsan.stores.drivers import noting_end, noting_statement
from awaitsan.stores.hooks import Finish, Hooks
from awaitsan.stores.places import Place
from awaitsan.stores.servers import server_at
from awaitsan.stores.shapes import Result
from awaitsan.stores.sql import Connection

_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite", "mysql": "mysql"}
_ADDRESS = "HOST", "PORT", "NAME"


def _of(hooks: Hooks, database: Any) -> Connection | None:
    """None for a test's mock."""
    settings = getattr(database, "settings_dict", None)
    if type(settings) is not dict:
        return None
    if (ours := hooks.known(database)) is None:
        dialect = _DIALECTS.get(database.vendor, "")
        ours = hooks.connection(database, dialect, partial(server_at, dialect, *map(settings.get, _ADDRESS)))
        ours.gives_objects = True
    return ours


def hook_cursor(hooks: Hooks, utils: Any) -> None:
    def begin(is_many: bool, place: Place | None, /, wrapper: Any, sql: object, given: Any, *_: Any) -> Finish | None:
        database, cursor = wrapper.db, wrapper.cursor
        if (ours := _of(hooks, database)) is None:
            return None
        finish = noting_statement(
            ours,
            place,
            sql,
            given if is_many else [given],
            lambda _: Result(changed=_count_of(cursor), cursor=database),
            lambda: database.in_atomic_block or not database.autocommit,
        )
        return finish and (lambda result, error: None if error and _handles_a_violation() else finish(result, error))

    hooks.wrap(utils.CursorWrapper, "_execute", partial(begin, False))
    hooks.wrap(utils.CursorWrapper, "_executemany", partial(begin, True))


def _count_of(cursor: object) -> int:
    """SQLite counts the rows of a `RETURNING` only once they are fetched."""
    count = getattr(cursor, "rowcount", None)
    return count if type(count) is int and getattr(cursor, "description", None) is None else -1


def _handles_a_violation() -> bool:
    """Whether Django itself does, on this stack, as in `get_or_create`."""
    return any(
        "IntegrityError" in frame.f_code.co_names and frame.f_globals.get("__package__") == "django.db.models"
        for frame, _ in walk_stack(sys._getframe())
    )


def hook_transactions(hooks: Hooks, base: Any) -> None:
    def begin(commits: bool, place: Place | None, /, database: Any) -> Finish | None:
        return None if (ours := _of(hooks, database)) is None else noting_end(ours, commits)

    for name in ("_commit", "_rollback", "_close"):
        hooks.wrap(base.BaseDatabaseWrapper, name, partial(begin, name == "_commit"), needs_place=False)


def hook_results(hooks: Hooks, compilers: Any) -> None:
    def begin(place: Place | None, /, compiler: Any, *_: Any, **__: Any) -> Finish | None:
        database = compiler.connection
        if (ours := _of(hooks, database)) is None:
            return None
        ours.fetched(None, database, Result())  # a query that can match nothing sends no statement
        return lambda result, error: ours.fetched(None, database, Result(None if error else _rows_in(result)))

    hooks.wrap(compilers.SQLCompiler, "execute_sql", begin, needs_place=False)


def _rows_in(result: object) -> list[Any] | None:
    """One row, none, or a list of chunks. Anything else is still to be fetched."""
    if type(result) is list:
        return None if len(result) > 1 else result[0] if result else []
    return [result] if type(result) is tuple else [] if result is None else None
