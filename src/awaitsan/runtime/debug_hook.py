"""Keeps the sanitizer on exactly while a running loop is in asyncio debug mode."""

import asyncio
import functools
import logging
from collections.abc import Callable
from threading import get_ident
from typing import Any

from awaitsan.backends.patching import for_each_loop_class
from awaitsan.faults import fault, hide_own_frame
from awaitsan.finding import Finding
from awaitsan.report import text
from awaitsan.runtime.process import Process


class DebugHook:
    def __init__(self, process: Process, on_first_use: Callable[[], None]) -> None:
        self._process = process
        self._on_first_use: Callable[[], None] | None = on_first_use
        self._threads: set[int] = set()  # those that are running a loop in debug mode

    def install(self) -> None:
        collector = self._process.collector
        collector.on_new.append(_log)
        collector.accepts = self._accepts
        for_each_loop_class(self._patch)
        if (loop := asyncio._get_running_loop()) is not None:
            self._update(loop, is_running=True)

    def _accepts(self, finding: Finding) -> bool:
        """Not from a loop that is out of debug mode. A thread with no loop works for those that are in it."""
        return get_ident() in self._threads or asyncio._get_running_loop() is None

    def _patch(self, loop_class: Any) -> None:
        set_debug, run_forever = loop_class.set_debug, loop_class.run_forever

        @functools.wraps(set_debug)
        def set_debug_and_follow(loop: Any, enabled: bool) -> None:
            set_debug(loop, enabled)
            if asyncio._get_running_loop() is loop:
                self._update(loop, is_running=True)
            elif loop.is_running():
                loop.call_soon_threadsafe(self._update, loop, True)
            elif enabled:
                self._prepare()  # in time for the loop's first coroutine

        @functools.wraps(run_forever)
        def run_forever_and_follow(loop: Any) -> Any:
            is_outermost = asyncio._get_running_loop() is None
            if is_outermost:
                self._update(loop, is_running=True)
            try:
                return run_forever(loop)
            except BaseException as error:
                hide_own_frame(error)
                raise
            finally:
                if is_outermost:
                    self._update(loop, is_running=False)

        loop_class.set_debug, loop_class.run_forever = set_debug_and_follow, run_forever_and_follow

    def _prepare(self) -> None:
        """Nothing is rewritten until debug mode is first used."""
        on_first_use, self._on_first_use = self._on_first_use, None
        try:
            if on_first_use is not None:
                on_first_use()
        except Exception as error:
            fault(error)

    def _update(self, loop: Any, is_running: bool) -> None:
        if is_running and loop.get_debug():
            self._prepare()
            self._threads.add(get_ident())
        else:
            self._threads.discard(get_ident())
        self._process.switch(self, bool(self._threads))


def _log(finding: Finding) -> None:
    logging.getLogger("asyncio").error("%s", text.render(finding))
