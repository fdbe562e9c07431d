"""`awaitsan run`."""

import atexit
import os
import shutil
import sys
import sysconfig
import zipimport
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec

from awaitsan import system
from awaitsan.errors import FOUND, UsageError
from awaitsan.integrations import children, launch
from awaitsan.loading.scope import Scope
from awaitsan.runtime.session import Session
from awaitsan.settings import Settings


class Run:
    def __init__(self, words: list[str], settings: Settings) -> None:
        """Everything that can be a usage error happens here, before the program starts."""
        if not words or words == ["-m"]:
            raise UsageError("nothing to run: give a script, a command or -m MODULE")
        self._settings = settings
        self._module: str | None = None
        scope = Scope([os.getcwd()], settings.include, settings.exclude)
        if words[0].startswith("-m"):
            self._module, *arguments = words[1:] if words[0] == "-m" else [words[0][2:], *words[1:]]
            self._argv = ["-m", *arguments]
            _check_module(self._module)
        else:
            self._argv = [_find_script(words[0]), *words[1:]]
            if self._argv[0] == words[0] and not _is_installed_command(words[0]):
                path = os.path.realpath(words[0])
                scope.files.add(path)
                scope.folders.append(path if os.path.isdir(path) else os.path.dirname(path))
        self._scope = scope
        self._session = None if settings.sample_rate == 0 else Session(settings, scope)

    def execute(self) -> int:
        session, close = self._session, None
        if session is not None:
            spool = children.Spool(session)
            spool.export(self._scope)
            session.start()
            close = partial(self._close, session, spool, system.process_id())
            session.end_with(close)
        status, is_by_interrupt = launch.conclude(self._launch())
        # The interpreter would do these two after the status is fixed, and findings can occur in them.
        launch.join_threads()
        atexit._run_exitfuncs()
        if close is not None and close() and status == 0:
            status = FOUND
        if is_by_interrupt:
            launch.interrupt()
        return status

    def _close(self, session: Session, spool: children.Spool, top: int) -> bool:
        """Returns whether the run fails."""
        session.close()
        if system.process_id() != top:
            return False
        totals = session.totals(spool.collect())
        session.print_closing(totals)
        return bool(totals.new_findings(session.baseline)) and not (self._settings.exit_zero or session.is_production)

    def _launch(self) -> BaseException | None:
        sys.argv[:] = self._argv
        script = self._argv[0]
        if self._module is not None:
            launch.set_first_path(os.getcwd())
            return launch.run_module(self._module)
        if os.path.isdir(script) or _is_archive(script):
            launch.set_first_path(os.path.join(os.getcwd(), script))
            return launch.run_module("__main__", sets_argv=False)
        return launch.run_script(script, self._session.process.instrumenter if self._session else None)


def _is_archive(path: str) -> bool:
    """The interpreter's own test, which needs no `zipfile` in the program's process."""
    try:
        zipimport.zipimporter(path)
    except zipimport.ZipImportError:
        return False
    return True


def _check_module(name: str) -> None:
    top = name.partition(".")[0]
    try:
        if PathFinder.find_spec(top, [os.getcwd()]) or find_spec(top):
            return
    except (ImportError, ValueError):
        pass
    raise UsageError(f"no module named {name!r}")


def _is_installed_command(path: str) -> bool:
    return os.path.dirname(os.path.abspath(path)) == sysconfig.get_path("scripts")


def _find_script(word: str) -> str:
    is_package = os.path.isfile(os.path.join(word, "__main__.py"))
    if os.path.isfile(word) or is_package:
        if not os.access(word, os.R_OK):
            raise UsageError(f"cannot read {word}: permission denied")
        return word
    # The one beside this interpreter comes second, for when PATH leads to a version manager's shim.
    commands = [found for path in (None, sysconfig.get_path("scripts")) if (found := shutil.which(word, path=path))]
    for command in commands:
        with open(command, "rb") as file:
            opening = file.read(512)
        if _is_archive(command):
            return command  # on Windows, a launcher with the script zipped onto its end
        if opening.startswith(b"#!") and (b"python" in opening.partition(b"\n")[0] or b"'''exec'" in opening):
            return command
    if commands and os.path.basename(word).startswith("python"):
        raise UsageError(f"'awaitsan run' takes the place of {word!r}: leave that word out")
    if commands:
        raise UsageError(f"{commands[0]} is not a Python script")
    if os.path.isdir(word):
        raise UsageError(f"{word} is a folder with no __main__.py")
    raise UsageError(f"cannot find {word}: it is neither a file nor a command on PATH")
