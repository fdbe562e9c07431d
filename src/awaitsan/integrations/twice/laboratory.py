"""The process apart. It collects the tests afresh, and runs each experiment in a fork taken before any fixture."""

import json
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from awaitsan import system
from awaitsan.finding import Record
from awaitsan.integrations.twice import calls, fakes
from awaitsan.integrations.twice.experiment import Experiment
from awaitsan.integrations.twice.noting import Notes
from awaitsan.runtime.process import Process

VARIABLE = "_AWAITSAN_LABORATORY"
_SECONDS_TO_CLEAN_UP = 3.0


class Laboratory:
    """Orders and answers are files in a folder, since pytest and the tests take over the standard streams."""

    def __init__(self, process: Process, given: Record) -> None:
        self._process, self._files, self._folder = process, set(given["files"]), Path(given["folder"])
        self._experiment: Experiment | None = None
        self._child = 0
        fakes.install()

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_other_test = collection_path.is_file() and str(collection_path) not in self._files
        return (is_other_test and collection_path.name != "__init__.py") or None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if self._experiment is not None:
            self._experiment.is_in_test = True
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        """It never returns, so that no plugin writes a report over that of the real run."""
        items = {item.nodeid: item for item in session.items}
        try:
            for order in _orders(self._folder):
                item = items.get(order["test"])
                answer = {} if item is None else self._apart(item, order)
                system.replace_file(str(self._folder / "answer"), json.dumps(answer).encode(), 0o600)
                if not hasattr(os, "fork"):
                    break  # this process has been used up
        finally:
            self._stop_child()
            os._exit(0)

    def _apart(self, item: pytest.Item, order: Record) -> Record:
        answer: Record = {}
        if not hasattr(os, "fork"):
            self._run(item, order, lambda part: self._keep(answer, part))
            return answer
        reader, writer = os.pipe()
        self._child = os.fork()
        if not self._child:
            try:
                os.setsid()
                self._run(item, order, lambda part: os.write(writer, json.dumps(part).encode() + b"\n"))
            finally:
                os._exit(0)
        os.close(writer)
        received, deadline = b"", system.monotonic() + order["seconds"] + _SECONDS_TO_CLEAN_UP
        while b'"ended"' not in received[-20:] and (left := deadline - system.monotonic()) > 0:
            if not _is_wanted(self._folder):
                break
            if select.select([reader], [], [], min(left, 0.5))[0]:
                if not (chunk := os.read(reader, 1 << 20)):
                    break
                received += chunk
                if b'"results"' in chunk:
                    deadline = system.monotonic() + _SECONDS_TO_CLEAN_UP
        os.close(reader)
        self._stop_child()
        for line in received.splitlines():
            with suppress(ValueError):
                answer |= json.loads(line)
        return answer

    def _keep(self, answer: Record, part: Record) -> None:
        answer |= part
        if "results" in part:  # in case it never gets to its end
            system.replace_file(str(self._folder / "so far"), json.dumps(answer).encode(), 0o600)

    def _stop_child(self) -> None:
        child, self._child = self._child, 0
        for kill in (os.killpg, os.kill) if child else ():
            with suppress(OSError):
                kill(child, signal.SIGKILL)
        if child:
            os.waitpid(child, 0)

    def _run(self, item: pytest.Item, order: Record, tell: Callable[[Record], Any]) -> None:
        notes = Notes(self._process.builder.relative_path)
        if "call" in order:
            notes = self._experiment = experiment = Experiment(self._process, order, tell)
            experiment.install()
            watchdog = threading.Timer(
                order["seconds"], lambda: experiment.is_running and tell(experiment.outcome("it hangs"))
            )
            watchdog.daemon = True
            watchdog.start()
        else:
            self._process.observe([notes])
        calls.director = notes
        began = system.monotonic()
        runtestprotocol(item, log=False, nextitem=None)
        tell({"crossings": notes.crossings, "seconds": system.monotonic() - began})
        tell({"ended": True})


def _orders(folder: Path) -> Generator[Record, None, None]:
    while _is_wanted(folder):
        try:
            order = json.loads(system.read_file(str(folder / "order")))
        except FileNotFoundError:
            system.sleep(0.002)
        else:
            (folder / "order").unlink()
            yield order


def _is_wanted(folder: Path) -> bool:
    """Not if the real run has ended, even by being killed."""
    is_orphan = sys.platform != "win32" and os.getppid() != int(folder.name.partition("-")[0])
    return not is_orphan and not (folder / "stop").exists()
