"""Carries a run into its Python child processes, and their findings back."""

import atexit
import dataclasses
import json
import os
import sys
import tempfile
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any

from awaitsan import system
from awaitsan.errors import UsageError
from awaitsan.faults import error_target, fault, tell
from awaitsan.finding import Finding, Record
from awaitsan.integrations import launch
from awaitsan.loading.scope import Scope
from awaitsan.report.jsonl import RecordFile
from awaitsan.report.reader import Source
from awaitsan.runtime.session import Session
from awaitsan.settings import Settings

_VARIABLE = "_AWAITSAN_RUN"
_SILENT = "prints_nothing"
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")


class Spool:
    """A file of the children's records. It exists only once a child has written to it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._path = None if session.is_production else _new_path()

    def export(self, scope: Scope) -> None:
        settings = dataclasses.asdict(self._session.settings)
        given = {"settings": settings, "folders": scope.folders, "spool": self._path, "stderr": error_target()}
        os.environ[_VARIABLE] = json.dumps(given)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
        system.at_fork(after_in_child=lambda: _write_to_spool(self._session, self._path))

    def collect(self) -> list[Record]:
        """Print the findings that children could not, and return each child's last summary."""
        if self._path is None or not os.path.exists(self._path):
            return []
        records = list(Source(self._path).records())
        with suppress(OSError):
            os.unlink(self._path)
        summaries = {record["origin"]["process"]: record for record in records if record["type"] == "summary"}
        silent = {process for process, summary in summaries.items() if summary.get(_SILENT)}
        findings = [record for record in records if record["type"] == "finding"]
        shown = {record["fingerprint"] for record in findings if record["origin"]["process"] not in silent}
        for fingerprint, record in {record["fingerprint"]: record for record in findings}.items():
            if fingerprint not in shown and fingerprint not in self._session.collector.findings:
                self._session.print_finding(Finding.from_record(record))
        for record in findings:  # a child that was killed has no summary with its latest findings
            if summary := summaries.get(record["origin"]["process"]):
                summary["counts"].setdefault(record["fingerprint"], record["count"])
        # A summary repeats the coverage only when that has changed.
        tables = {record["origin"]["process"]: record["coverage"] for record in records if "coverage" in record}
        return [{"coverage": tables.get(process, {})} | summary for process, summary in summaries.items()]


def _new_path() -> str | None:
    try:
        return os.path.join(tempfile.gettempdir(), f"awaitsan-{os.urandom(12).hex()}.jsonl")
    except FileNotFoundError:
        tell("no temporary folder can be written, so the findings of child processes will not be counted")
        return None
    finally:
        tempfile.tempdir = None  # the program may yet set TMPDIR


def _write_to_spool(session: Session, path: str | None) -> None:
    files = session.collector.files
    if path is not None and not any(getattr(file, "path", None) == path for file in files):
        files.append(RecordFile(path, 0o600))


def join_parent() -> None:
    """Called while a child interpreter starts."""
    try:
        if _VARIABLE not in os.environ or _is_awaitsan_itself():
            return
        given = json.loads(os.environ[_VARIABLE])
        values: dict[str, Any] = {
            name: tuple(item) if isinstance(item, list) else item for name, item in given["settings"].items()
        }
        settings = Settings(**values)
        # Output that the parent captures is the program's, so the top process prints those findings.
        prints = given["stderr"] == error_target()
        scope = Scope(given["folders"], settings.include, settings.exclude)
        session = Session(settings, scope, prints, is_captured=not prints)
        session.collector.extras.append(lambda: {} if prints else {_SILENT: True})
        _write_to_spool(session, given["spool"])
        session.start()
        atexit.register(lambda: session.close() if session.process.instrumenter.modules else None)
        session.end_with(session.close)
        script = sys.argv[0] if sys.argv else ""
        needs_the_interpreter = sys.flags.inspect or "-x" in sys.orig_argv[: -len(sys.argv)]
        if script.endswith(".py") and os.path.isfile(script) and not needs_the_interpreter:
            if session.process.instrumenter.scope.contains("__main__", script):
                sys.path_hooks.insert(0, _ScriptFinder(script).claim)
    except UsageError as error:
        tell(f"process {os.getpid()} runs unwatched: {error}")
    except Exception as error:
        fault(error)


def _is_awaitsan_itself() -> bool:
    """An inner `awaitsan run` has settings of its own."""
    return os.path.basename(sys.argv[0]).partition(".")[0] == "awaitsan" or sys.orig_argv[1:3] == ["-m", "awaitsan"]


class _ScriptFinder:
    """The interpreter runs a script with no import hook, unless a path hook says that the script is a package."""

    def __init__(self, script: str) -> None:
        self._script = script

    def claim(self, path: str) -> "_ScriptFinder":
        if os.path.abspath(path) != os.path.abspath(self._script):
            raise ImportError(path)
        sys.path_hooks.remove(self.claim)
        return self

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile(f"from {__name__} import run_script; run_script()", "<awaitsan>", "exec")


def run_script() -> None:
    assert Session.active is not None
    if sys.flags.safe_path:
        del sys.path[0]
    status, is_by_interrupt = launch.conclude(launch.run_script(sys.argv[0], Session.active.process.instrumenter))
    if is_by_interrupt:
        launch.interrupt()
    sys.exit(status)
