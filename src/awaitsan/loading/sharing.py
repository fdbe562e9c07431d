"""Watches a module that another tool's loader loads, or names it. That tool's finder may stand in front of ours."""

import importlib._bootstrap
import marshal
import runpy
import weakref
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from awaitsan import system
from awaitsan.backends.patching import after, around, as_if_of_the_import_system
from awaitsan.faults import fault, hide_own_frame
from awaitsan.loading import foreign, originals
from awaitsan.loading.instrumenter import Instrumenter
from awaitsan.rewrite.quietly import without_warnings

_EXEC_MODULE = SourceFileLoader.exec_module  # which asks its loader for nothing but `get_code`


class Sharing:
    """It stands on `SourceFileLoader` as `exec_module`. Type checkers derive from that class, and tracers wrap it.

    As a descriptor, it puts no frame under a running module, and leaves nothing on a loader.
    """

    def __init__(self, instrumenter: Instrumenter, own_loaders: tuple[type, ...]) -> None:
        self._instrumenter, self._own_loaders = instrumenter, own_loaders
        self._made: dict[str, tuple[weakref.ref[ModuleType], type]] = {}  # by other loaders, and not seen since

    def install(self) -> None:
        if "exec_module" not in vars(SourceFileLoader):  # another tool's patch stays
            SourceFileLoader.exec_module = self  # type: ignore[method-assign, assignment]
        after(importlib._bootstrap, "_init_module_attrs", self._module_made)
        around(runpy, "_get_module_details")(self._details_for_runpy)

    def passed_by(self) -> dict[str, str]:
        """The modules that have run with no word to awaitsan, each with the reason."""
        return {
            name: f"loaded by {kind.__module__}.{kind.__qualname__}"
            for name, (module, kind) in list(self._made.items())
            if name not in self._instrumenter.modules and _may_have_run(module())
        }

    def _is_in_scope(self, name: object, path: object) -> bool:
        is_a_source = type(path) is str and path.endswith(".py")
        return is_a_source and type(name) is str and self._instrumenter.scope.contains(name, str(path))

    def _module_made(self, module: object, spec: Any, *_: object) -> None:
        if spec.loader is not None and type(spec.loader) not in self._own_loaders and isinstance(module, ModuleType):
            if self._is_in_scope(spec.name, getattr(spec, "origin", None)):
                self._made[spec.name] = weakref.ref(module), type(spec.loader)

    def __get__(self, loader: Any, kind: Any) -> Any:
        inherited: Any = super(SourceFileLoader, kind if loader is None else loader)
        usual = inherited.exec_module
        try:
            if (
                loader is not None
                and kind not in self._own_loaders
                and getattr(usual, "__func__", None) is _EXEC_MODULE
            ):
                if self._is_in_scope(vars(loader).get("name"), vars(loader).get("path")):
                    return MethodType(_EXEC_MODULE, SimpleNamespace(get_code=self._getter_for(loader)))
        except Exception as error:
            fault(error)
        return usual

    def _getter_for(self, loader: Any) -> Callable[[str], Any]:
        """The code is rewritten once the other tool has done all its work on it."""

        @as_if_of_the_import_system
        def get_code(name: str) -> Any:
            self._made.pop(name, None)
            with foreign.noting_compilations(loader) as compiled:
                try:
                    code = loader.get_code(name)
                except BaseException as error:
                    hide_own_frame(error)
                    raise
            return self._shared(name, loader.path, loader, code, compiled)

        return get_code

    def _details_for_runpy(self, original: Any, *arguments: Any, **options: Any) -> Any:
        name, spec, code = original(*arguments, **options)
        if type(spec.loader) not in self._own_loaders and self._is_in_scope(name, spec.origin):
            code = self._shared(name, spec.origin, spec.loader, code, [])
        return name, spec, code

    def _shared(self, name: str, path: str, loader: object, theirs: Any, compiled: list[object]) -> Any:
        try:
            if type(theirs) is CodeType and not originals.is_rewritten(theirs):
                return self._rewritten(name, path, loader, theirs, compiled) or theirs
        except Exception as error:
            fault(error)
        return theirs

    def _rewritten(
        self, name: str, path: str, loader: object, theirs: CodeType, compiled: list[object]
    ) -> CodeType | None:
        instrumenter, prepare = self._instrumenter, None
        instrumenter.skipped[name] = f"{type(loader).__qualname__} gives other code than its source compiles to"
        try:
            source, salt = system.read_file(path), marshal.dumps(theirs, 2)  # later formats vary with reference counts
        except (OSError, ValueError):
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


def _may_have_run(module: ModuleType | None) -> bool:
    """Not `vars`: that would wake a lazy module."""
    return module is None or "__builtins__" in object.__getattribute__(module, "__dict__")
