"""Lets a process say its last words when SIGTERM is about to kill it.

The handler stands in for the default action, and the program sees that default wherever it looks.
"""

import _signal  # type: ignore[import-not-found]
import signal
from _thread import get_ident
from collections.abc import Callable
from typing import Any

from awaitsan import system
from awaitsan.backends import tasks
from awaitsan.backends.patching import around

_DEFAULT, _TERM = int(signal.SIG_DFL), int(signal.SIGTERM)
_MOST_SECONDS_TO_DIE = 5


class Termination:
    def __init__(self, last_words: Callable[[], object], hasten: Callable[[int], None]) -> None:
        self._last_words, self._hasten, self._is_armed = last_words, hasten, False
        self._forking: set[int] = set()  # the threads that have blocked the signal for that
        self._set, self._get, self._handler = _signal.signal, _signal.getsignal, self._die
        around(_signal, "signal")(self._set_handler)
        around(_signal, "getsignal")(lambda original, number: self._as_seen(original(number)))
        system.at_fork(before=self._block, after_in_parent=self._unblock, after_in_child=self._in_child)

    def arm(self) -> None:
        """Only where the main thread runs a loop: a handler has to wait for Python code, and the default does not."""
        if tasks.is_main_thread() and system.process_id() != 1:  # the default action of process 1 is to go on
            self._is_armed = True
            if self._get(_TERM) == _DEFAULT:
                self._set(_TERM, self._handler)
                self._hasten(_MOST_SECONDS_TO_DIE)

    def disarm(self) -> None:
        self._is_armed = False
        if self._get(_TERM) is self._handler:
            self._set(_TERM, _signal.SIG_DFL)

    def _block(self) -> None:
        """A new child forgets each signal that it has taken with a handler, and so would outlive `terminate`."""
        if self._get(_TERM) is self._handler and _TERM not in _signal.pthread_sigmask(signal.SIG_BLOCK, [_TERM]):
            self._forking.add(get_ident())

    def _unblock(self) -> None:
        if get_ident() in self._forking:
            self._forking.remove(get_ident())
            _signal.pthread_sigmask(signal.SIG_UNBLOCK, [_TERM])

    def _in_child(self) -> None:
        self.disarm()
        self._unblock()
        self._forking.clear()

    def _set_handler(self, original: Any, number: Any, handler: Any) -> object:
        stands_in = self._is_armed and number == _TERM and type(handler) is int and handler == _DEFAULT
        earlier = original(number, self._handler if stands_in else handler)
        if stands_in:
            self._hasten(_MOST_SECONDS_TO_DIE)
        return self._as_seen(earlier)

    def _as_seen(self, handler: object) -> object:
        return _signal.SIG_DFL if handler is self._handler else handler

    def _die(self, number: int, frame: object) -> None:
        self.disarm()
        try:
            self._last_words()
        finally:
            if hasattr(signal, "pthread_sigmask"):
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [_TERM])  # another thread may have taken the signal
            signal.raise_signal(_TERM)
