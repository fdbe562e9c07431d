"""Tells a listener what goes over sockets, since a test often orders its own client and server that way.

This covers whatever goes through the `socket` module. uvloop does not.
"""

import functools
import socket
import weakref
from collections.abc import Callable
from typing import Any

from awaitsan.faults import fault, hide_own_frame

_SOCKET = socket.socket  # before a test mocks it
_SENDING = ("send", "sendall", "sendmsg")
_RECEIVING = ("recv", "recv_into")

Route = tuple[object, object]  # from one address to another

_ends: dict[int, Route] = {}  # of each living socket, by its address in memory
_watchers: dict[int, "weakref.ref[socket.socket]"] = {}


def patch(sent: Callable[[Route], None], received: Callable[[Route], None]) -> None:
    for name in (*_SENDING, *_RECEIVING):
        if hasattr(_SOCKET, name):
            _wrap(name, sent if name in _SENDING else None, received if name in _RECEIVING else None)


def _wrap(name: str, before: Callable[[Route], None] | None, after: Callable[[Route], None] | None) -> None:
    original = getattr(_SOCKET, name)

    @functools.wraps(original)
    def method(connection: socket.socket, /, *arguments: Any, **options: Any) -> Any:
        if before is not None:
            _tell(before, connection, is_outgoing=True)
        try:
            result = original(connection, *arguments, **options)
        except BaseException as error:
            hide_own_frame(error)
            raise
        if after is not None:
            _tell(after, connection, is_outgoing=False)
        return result

    setattr(_SOCKET, name, method)


def _tell(listener: Callable[[Route], None], connection: socket.socket, is_outgoing: bool) -> None:
    try:
        here, there = _ends.get(id(connection)) or _find_ends(connection)
        listener((here, there) if is_outgoing else (there, here))
    except OSError:
        pass  # it is not connected
    except Exception as error:
        fault(error)


def _find_ends(connection: socket.socket) -> Route:
    address = id(connection)
    ends = _ends[address] = _SOCKET.getsockname(connection), _SOCKET.getpeername(connection)
    _watchers[address] = weakref.ref(connection, functools.partial(_forget, address))
    return ends


def _forget(address: int, reference: object, tables: tuple[dict[int, Any], ...] = (_ends, _watchers)) -> None:
    for table in tables:
        table.pop(address, None)
