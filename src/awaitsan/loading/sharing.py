"""Watches a module that another tool's loader loads."""

import marshal
from types import CodeType
from typing import Any

from awaitsan import system
from awaitsan.backends.patching import as_if_of_the_import_system
from awaitsan.faults import fault, hide_own_frame
from awaitsan.loading import foreign, originals
from awaitsan.loading.instrumenter import Instrumenter


def share(instrumenter: Instrumenter, name: str, path: str, loader: Any) -> None:
    """The other tool's loader stays. Its next code is rewritten once the tool has done all its work on it."""
    if "get_code" in vars(loader):
        return

    def get_code(*arguments: Any, **options: Any) -> Any:
        if vars(loader).get("get_code") is get_code:
            del loader.get_code
        with foreign.noting_compilations(loader) as compiled:
            try:
                code = type(loader).get_code(loader, *arguments, **options)
            except BaseException as error:
                instrumenter.skipped.pop(name, None)  # it does not run at all
                hide_own_frame(error)
                raise
        try:
            ours = _rewritten(instrumenter, name, path, loader, code, compiled) if type(code) is CodeType else None
            return ours or code
        except OSError:  # it has no file
            return code
        except Exception as error:
            fault(error)
            return code

    loader.get_code = as_if_of_the_import_system(get_code)


def _rewritten(
    instrumenter: Instrumenter, name: str, path: str, loader: object, theirs: CodeType, compiled: list[object]
) -> CodeType | None:
    from awaitsan.rewrite.quietly import without_warnings

    source, prepare = system.read_file(path), None
    instrumenter.skipped[name] = f"{type(loader).__qualname__} gives other code than its source compiles to"
    try:
        salt = marshal.dumps(theirs, 2)  # later formats depend on reference counts
    except ValueError:
        return None
    code = instrumenter.cached(name, source + salt, path, "hooked")
    if code is None:
        with without_warnings():
            if not foreign.gives(theirs, source, path, None):
                prepare = foreign.pass_of(loader, source, path, compiled)
                if prepare is None or not foreign.gives(theirs, source, path, prepare):
                    return None
        code = instrumenter.compile(name, source, path, prepare, "hooked", salt)
    originals.note(path, theirs)
    return code
