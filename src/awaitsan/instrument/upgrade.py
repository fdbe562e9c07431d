"""Gives rewritten code to the functions of modules that were imported before the hook."""

import ast
import gc
import inspect
import sys
import warnings
from types import CodeType, CoroutineType, FunctionType, ModuleType
from typing import Any

from awaitsan.backends.patching import copy_marks
from awaitsan.detect.sites import function_in
from awaitsan.instrument.hook import Instrumenter, assertion_pass, is_pytest_loader

Key = tuple[str, int]


class Upgrader:
    def __init__(self, instrumenter: Instrumenter) -> None:
        self._instrumenter = instrumenter
        self._replacements: dict[str, dict[Key, tuple[CodeType, CodeType]]] = {}  # by file

    def add_loaded_modules(self) -> None:
        instrumenter = self._instrumenter
        watched = set(instrumenter.modules.values())
        for name, module in list(sys.modules.items()):
            # Not getattr: that would wake a lazy module.
            namespace = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
            path = namespace.get("__file__")
            if not isinstance(path, str) or not path.endswith(".py") or name in instrumenter.skipped:
                continue
            if instrumenter.scope.contains(name, path) and path not in watched:
                watched.add(path)
                self._prepare(name, path, namespace.get("__loader__"))

    def _prepare(self, name: str, path: str, loader: object) -> None:
        try:
            with open(path, "rb") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                source = file.read()
                tree = ast.parse(source, path)
                prepare = assertion_pass(loader, source, path) if is_pytest_loader(loader) else None
                if prepare is not None:
                    prepare(tree)
                plain = compile(tree, path, "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            self._instrumenter.skipped[name] = f"its source cannot be read again: {type(error).__name__}"
            return
        rewritten = None if prepare else self._instrumenter.cached(name, source, path)
        rewritten = rewritten or self._instrumenter.compile(name, source, path, prepare, store=prepare is None)
        if rewritten is not None:
            news = _functions_in(rewritten)
            self._replacements[path] = {
                key: (olds[0], news[key][0])
                for key, olds in _functions_in(plain).items()
                if len(olds) == 1 and key in news
            }

    def sweep(self) -> None:
        """Swap the code of every function that still is what its source compiles to."""
        if not self._replacements:
            return
        for function in gc.get_objects():
            if type(function) is FunctionType and (new := self._replacement(function.__code__)):
                copy_marks(function.__code__, new)
                function.__code__ = new

    def _replacement(self, code: CodeType) -> CodeType | None:
        old, new = self._replacements.get(code.co_filename, {}).get(
            (code.co_qualname, code.co_firstlineno), (None, None)
        )
        if new is None or code is new or code.co_freevars != new.co_freevars:
            return None
        is_other_variant = function_in(code) is not None
        return new if is_other_variant or code == old else None

    def renew(self, coroutine: Any) -> Any:
        """In `asyncio.run(main())`, the coroutine is made before any sweep. It has not started, so make it again."""
        if type(coroutine) is not CoroutineType or inspect.getcoroutinestate(coroutine) != inspect.CORO_CREATED:
            return coroutine
        frame, code = coroutine.cr_frame, self._replacement(coroutine.cr_code)
        if frame is None or code is None or code.co_freevars:
            return coroutine
        given = inspect.getargvalues(frame)
        positional = [given.locals[name] for name in given.args[: code.co_argcount]]
        keywords = {name: given.locals[name] for name in given.args[code.co_argcount :]}
        positional += given.locals[given.varargs] if given.varargs else ()
        keywords |= given.locals[given.keywords] if given.keywords else {}
        renewed = FunctionType(code, frame.f_globals)(*positional, **keywords)
        renewed.__name__, renewed.__qualname__ = coroutine.__name__, coroutine.__qualname__
        coroutine.close()
        return renewed


def _functions_in(module: CodeType) -> dict[Key, list[CodeType]]:
    found: dict[Key, list[CodeType]] = {}
    pending = [module]
    while pending:
        for constant in pending.pop().co_consts:
            if type(constant) is CodeType:
                pending.append(constant)
                if not constant.co_name.startswith("<"):
                    found.setdefault((constant.co_qualname, constant.co_firstlineno), []).append(constant)
    return found
