"""Lets a process say its last words when SIGTERM is about to kill it.

The handler stands in for the default action, and the program sees that default wherever it looks.
"""

import _signal  # type: ignore[import-not-found]
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from awaitsan import system
from awaitsan.backends import tasks
from awaitsan.backends.patching import around
from awaitsan.watching.native import hasten_sigterm, is_sigterm_taken

_DEFAULT, _TERM = int(signal.SIG_DFL), int(signal.SIGTERM)
_MOST_SECONDS_TO_DIE = 5


class Termination:
    def __init__(self, last_words: Callable[[], object]) -> None:
        self._last_words, self._is_armed = last_words, False
        self._set, self._get, self._handler = _signal.signal, _signal.getsignal, self._die
        around(_signal, "signal")(self._set_handler)
        around(_signal, "getsignal")(lambda original, number: self._as_seen(original(number)))
        # A new child forgets each signal that it has taken with a handler, and so would outlive `terminate`.
        system.at_fork(before=self._step_aside, after_in_parent=self._stand_in, after_in_child=self.disarm)

    def arm(self) -> None:
        """Only where the main thread runs a loop: a handler has to wait for Python code, and the default does not."""
        if tasks.is_main_thread() and system.process_id() != 1:  # the default action of process 1 is to go on
            self._is_armed = True
            self._stand_in()

    def disarm(self) -> None:
        self._is_armed = False
        self._step_aside()

    def _stand_in(self) -> None:
        if self._is_armed and self._get(_TERM) == _DEFAULT and not is_sigterm_taken():
            with suppress(ValueError):  # on any but the main thread
                self._set(_TERM, self._handler)
                hasten_sigterm(_MOST_SECONDS_TO_DIE)

    def _step_aside(self) -> None:
        if self._get(_TERM) is self._handler and not is_sigterm_taken():
            with suppress(ValueError):
                self._set(_TERM, _signal.SIG_DFL)

    def _set_handler(self, original: Any, number: Any, handler: Any) -> object:
        earlier = self._as_seen(original(number, handler))
        if number == _TERM and type(handler) is int:
            self._stand_in()
        return earlier

    def _as_seen(self, handler: object) -> object:
        return _signal.SIG_DFL if handler is self._handler else handler

    def _die(self, number: int, frame: object) -> None:
        self._is_armed = False
        self._set(_TERM, _signal.SIG_DFL)  # unlike `disarm`, even past a handler in C that has called this one
        try:
            self._last_words()
        finally:
            if hasattr(signal, "pthread_sigmask"):
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [_TERM])  # another thread may have taken the signal
            signal.raise_signal(_TERM)
