"""What the hooks on all clients share."""

import functools
import sys
from collections.abc import Awaitable, Callable
from inspect import iscoroutinefunction
from typing import Any, Protocol

from awaitsan.backends.patching import as_if_of_the_import_system
from awaitsan.faults import fault, hide_own_frame
from awaitsan.stores.identities import ByIdentity
from awaitsan.stores.ledger import Ledger
from awaitsan.stores.parsing import Parser
from awaitsan.stores.places import Place
from awaitsan.stores.sql import Connection

Finish = Callable[[Any, BaseException | None], object]  # gets the result, or the error


class Begin(Protocol):
    def __call__(self, place: Place | None, /, *arguments: Any, **options: Any) -> Finish | None: ...


class Hooks:
    def __init__(self, ledger: Ledger, unwatched: dict[str, str]) -> None:
        self.ledger, self.is_wanted = ledger, True
        # While a call is doubled, gives something to wait for once a read has been answered.
        self.hold: Callable[[Place], Awaitable[object] | None] | None = None
        self._roster = ledger.watch.roster
        self._connections = ByIdentity[Connection]()
        self._parser = Parser(unwatched)
        self._mocked: list[Callable[[], None]] = []  # each tries again to wrap a method

    def is_on(self) -> bool:
        return self._roster.is_on and self.is_wanted

    def reset(self) -> None:
        self.ledger.reset()
        for connection in self._connections.values():
            connection.roll_back()  # its end may not be seen
        mocked, self._mocked = self._mocked, []
        for wrap in mocked:
            wrap()

    def connection(self, owner: object, dialect: str, server: Callable[[], object]) -> Connection:
        if (known := self._connections.get(owner)) is None:
            self._connections.put(owner, known := Connection(self.ledger, self._parser, server(), dialect))
        return known

    def known(self, owner: object) -> Connection | None:
        return self._connections.get(owner)

    def wrap(self, owner: type, name: str, begin: Begin, needs_place: bool = True) -> None:
        """`begin` runs before the method, and what it returns runs after."""
        original = getattr(owner, name)
        if not hasattr(type(original), "__get__"):  # a mock, which expects no `self`, and will go again
            self._mocked.append(functools.partial(self.wrap, owner, name, begin, needs_place))
            return

        def start(arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Place | None, Finish | None]:
            try:
                if not _is_below_sqlalchemy():
                    place = self.ledger.places.here(sys._getframe(2)) if needs_place else None
                    return place, begin(place, *arguments, **options)
            except Exception as error:
                fault(error)
            return None, None

        def end(finish: Finish | None, result: object, error: BaseException | None) -> None:
            try:
                if finish is not None and self.is_on():
                    finish(result, error)
            except Exception as failure:
                fault(failure)

        async def coroutine(*arguments: Any, **options: Any) -> Any:
            place, finish = start(arguments, options) if self.is_on() else (None, None)
            try:
                result = await original(*arguments, **options)
            except BaseException as error:
                end(finish, None, error)
                hide_own_frame(error)
                raise
            if finish is not None:
                end(finish, result, None)
                if self.hold is not None and place is not None and (held := self.hold(place)):
                    await held
            return result

        def function(*arguments: Any, **options: Any) -> Any:
            _, finish = start(arguments, options) if self.is_on() else (None, None)
            try:
                result = original(*arguments, **options)
            except BaseException as error:
                end(finish, None, error)
                hide_own_frame(error)
                raise
            end(finish, result, None)
            return result

        wrapper = as_if_of_the_import_system(coroutine if iscoroutinefunction(original) else function)
        setattr(owner, name, functools.wraps(original)(wrapper))


def _is_below_sqlalchemy() -> bool:
    """Its own events have seen the statement already."""
    frame = sys._getframe(3)
    while (package := str(frame.f_globals.get("__name__")).partition(".")[0]) in _DRIVERS and frame.f_back:
        frame = frame.f_back
    return package == "sqlalchemy"


_DRIVERS = frozenset({"aiosqlite", "asyncpg", "psycopg", "awaitsan"})
