"""Starts a laboratory, and gives it orders."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from awaitsan import system
from awaitsan.finding import Record
from awaitsan.integrations.twice.laboratory import VARIABLE

_LAUNCH = "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; pytest.main(sys.argv[1:])"
_SECONDS_TO_START = 120.0
_SECONDS_TO_STOP = 5.0


class Invocation(NamedTuple):
    """How pytest was started, before any test changed that."""

    arguments: tuple[str, ...]
    folder: Path
    environment: dict[str, str]
    path: list[str]

    @classmethod
    def of(cls, config: pytest.Config) -> "Invocation":
        given = config.invocation_params
        return cls(tuple(map(str, given.args)), given.dir, dict(os.environ), [str(entry) for entry in sys.path])


class Bench:
    def __init__(self, config: pytest.Config, invocation: Invocation, files: list[str]) -> None:
        self._invocation, self._files = invocation, files
        self._scratch = tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-awaitsan", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        self._process: subprocess.Popen[bytes] | None = None
        self._options = [f"--basetemp={self._folder / 'tests'}", "--log-file", os.devnull]
        # A report that exists by now could be taken for a path to test, and so move these two.
        self._options += [f"--rootdir={config.rootpath}", *(["-c", str(config.inipath)] if config.inipath else [])]
        self._options += ["-n0"] * hasattr(config.option, "numprocesses") + ["--no-cov"] * hasattr(
            config.option, "no_cov"
        )
        self.is_broken = False

    def _start(self) -> "subprocess.Popen[bytes]":
        arguments, folder, environment, path = self._invocation
        end = arguments.index("--") if "--" in arguments else len(arguments)
        given = json.dumps({"files": self._files, "folder": str(self._folder)})
        (self._folder / "given").write_text(given, "utf-8")
        command = [sys.executable, "-c", _LAUNCH, json.dumps(path), *arguments[:end], *self._options, *arguments[end:]]
        environment = environment | {VARIABLE: str(self._folder / "given")}
        environment.pop("_AWAITSAN_RUN", None)
        with (self._folder / "log").open("wb") as log:
            return subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def ask(self, order: Record) -> Record:
        """An empty answer if the test could not be run."""
        if self.is_broken:
            return {}
        deadline = system.monotonic() + order["seconds"] + 2 * _SECONDS_TO_STOP
        if self._process is None:
            self._process = self._start()
        system.replace_file(str(self._folder / "order"), json.dumps(order).encode(), 0o600)
        waiting_since = system.monotonic()
        while not (self._folder / "answer").exists() and self._process.poll() is None and not self.is_broken:
            if (self._folder / "order").exists() and system.monotonic() < waiting_since + _SECONDS_TO_START:
                deadline = system.monotonic() + order["seconds"] + 2 * _SECONDS_TO_STOP  # it is still collecting
            elif system.monotonic() > deadline:
                break
            system.sleep(0.002)
        self.is_broken |= (self._folder / "order").exists()
        is_whole = (self._folder / "answer").exists()
        answer: Record = {}
        for name in ("so far", "answer"):
            with suppress(FileNotFoundError):
                answer = json.loads((self._folder / name).read_bytes())
                (self._folder / name).unlink()
        if not is_whole or not hasattr(os, "fork"):
            self._stop()
        return answer

    def give_up(self) -> None:
        """From another thread. Ctrl-C does not reach the laboratory, which has a session of its own."""
        self.is_broken = True

    def last_words(self) -> str:
        return "".join((self._folder / "log").read_text("utf-8", "replace").strip().splitlines()[-1:])

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            (self._folder / "stop").touch()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP if hasattr(os, "fork") else 0.1)
            process.kill()
            process.wait()
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGTERM)  # what conftest's hooks started, since none ends it
            (self._folder / "stop").unlink()

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()
