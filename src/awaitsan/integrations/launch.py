"""Runs a script or a module in this process, as `python` would have."""

import builtins
import os
import runpy
import sys
import threading
from contextlib import suppress
from importlib.machinery import BuiltinImporter, SourceFileLoader
from types import ModuleType, TracebackType
from typing import NamedTuple

from awaitsan import late
from awaitsan.faults import write_error
from awaitsan.loading.instrumenter import Instrumenter

_replaced: list[ModuleType] = []  # a module that loses its last reference has its globals emptied


def _new_main() -> ModuleType:
    main = ModuleType("__main__")
    main.__dict__.update(__loader__=BuiltinImporter, __builtins__=builtins)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    _replaced.append(sys.modules["__main__"])
    sys.modules["__main__"] = main
    return main


def set_first_path(entry: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = entry
        _make_way_for(entry)


def _make_way_for(entry: str) -> None:
    """The program's own `queue.py` comes before the standard one, though awaitsan has imported that."""
    loaded = list(sys.modules)
    later = loaded[loaded.index("site") + 1 :] if "site" in loaded else loaded  # than the interpreter's own start
    for name in sys.stdlib_module_names.intersection(later):
        standard = getattr(sys.modules[name], "__spec__", None)
        if standard is not None and standard.name == name and late.is_hidden(standard, [entry]):
            late.module("awaitsan.rewrite.compiler")  # before the program's own can take that name
            late.make_way_for(name, later)


def run_script(script: str, instrumenter: Instrumenter | None) -> BaseException | None:
    """Returns the exception that ended the program, if any."""
    path = os.path.join(os.getcwd(), script)
    set_first_path(os.path.dirname(os.path.realpath(path)))
    main = _new_main()
    main.__dict__.update(__file__=path, __loader__=SourceFileLoader("__main__", path))
    if sys.version_info < (3, 15):
        main.__dict__["__cached__"] = None
    try:
        with open(path, "rb") as file:
            source = file.read()
        code = compile(source, path, "exec", dont_inherit=True)
        if instrumenter is not None and instrumenter.scope.contains("__main__", path):
            code = instrumenter.compile_script(source, path, code)
        exec(code, main.__dict__)
    except BaseException as error:
        return _without_launcher(error)
    finally:
        for name in ("stderr", "stdout"):  # the interpreter does so after a script, and not after a module
            with suppress(Exception):
                getattr(sys, name).flush()
    return None


def run_module(name: str, sets_argv: bool = True) -> BaseException | None:
    _new_main()
    try:
        runpy._run_module_as_main(name, sets_argv)  # type: ignore[attr-defined]
    except BaseException as error:
        return _without_launcher(error)
    return None


def _without_launcher(error: BaseException) -> BaseException:
    traceback: TracebackType | None = error.__traceback__
    return error.with_traceback(traceback.tb_next if traceback else None)


class Ending(NamedTuple):
    status: int
    is_by_interrupt: bool


def conclude(error: BaseException | None) -> Ending:
    """Show the error as the interpreter would. Keep no name for it: a `SystemExit` has to let go of its locals now."""
    is_any_kind = sys.version_info >= (3, 14) and isinstance(error, KeyboardInterrupt)
    return Ending(_exit_status(error), is_any_kind or type(error) is KeyboardInterrupt)


def _exit_status(error: BaseException | None) -> int:
    if error is None:
        return 0
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        write_error(f"{error.code!s}\n", sys.stderr or sys.__stderr__)
        return 1
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit as request:
        return _exit_status(request)
    except BaseException as failure:
        _show("Error in sys.excepthook:", _without_launcher(failure))
        _show("\nOriginal exception was:", error)
    return 1


def join_threads() -> None:
    """An interrupt ends only the wait."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except BaseException as error:
        _show(f"Exception ignored in: {threading!r}", _without_launcher(error))


def _show(heading: str, error: BaseException) -> None:
    write_error(f"{heading}\n")
    sys.__excepthook__(type(error), error, error.__traceback__)


def interrupt() -> None:
    """Only an uncaught KeyboardInterrupt makes the interpreter finalize and then die of SIGINT, as shells expect."""
    sys.excepthook = lambda *_: None
    raise KeyboardInterrupt from getattr(sys, "last_value", None)  # whose locals last until the exit
