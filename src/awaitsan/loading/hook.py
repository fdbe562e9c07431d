"""The import hook."""

import importlib.util
import os
import runpy
import sys
from _thread import get_ident
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from awaitsan import late, system
from awaitsan.backends.patching import after, as_if_of_the_import_system, ask_other_finders, patch_after_loading
from awaitsan.faults import fault, hide_own_frame, pass_on_if_the_programs
from awaitsan.loading.foreign import Prepare, compile_plain
from awaitsan.loading.instrumenter import Instrumenter
from awaitsan.loading.sharing import Sharing


class Finder:
    """Finds the modules that are in scope."""

    def __init__(self, instrumenter: Instrumenter) -> None:
        self._instrumenter, self._scope = instrumenter, instrumenter.scope
        self.sharing = Sharing(instrumenter, (_Loader, _TestLoader))
        self._asking: set[tuple[int, str]] = set()

    def install(self) -> None:
        """Also call this after another hook has put itself in front."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        else:
            self._watch_run_path()
            after(importlib.util, "spec_from_file_location", self._spec_made)
            self.sharing.install()
        sys.meta_path.insert(0, self)

    @as_if_of_the_import_system
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (get_ident(), fullname) in self._asking:
            return None
        self._asking.add((get_ident(), fullname))
        try:
            spec = late.find_spec(fullname, path) or ask_other_finders(self, fullname, path, target)
        except BaseException as error:
            hide_own_frame(error)
            raise
        finally:
            self._asking.discard((get_ident(), fullname))
        self._consider(fullname, spec)
        return spec

    def _spec_made(self, spec: ModuleSpec | None, *_: object) -> None:
        """Plugins and settings are often loaded by their path, which asks no finder."""
        if spec is not None and type(spec.loader) is SourceFileLoader:
            self._consider(spec.name, spec)

    def _consider(self, name: str, spec: ModuleSpec | None) -> None:
        try:
            if spec is not None and type(spec.loader) is not _Loader and spec.origin and spec.origin.endswith(".py"):
                if self._scope.contains(name, spec.origin):
                    self._take_over(spec, spec.origin)
        except Exception as error:
            fault(error)

    def _take_over(self, spec: ModuleSpec, path: str) -> None:
        loader = spec.loader
        # The exact type: a subclass is another tool's hook, and replacing it would drop that tool's work.
        if type(loader) is SourceFileLoader:
            spec.loader = _Loader(loader.name, loader.path, self._instrumenter)
        elif is_pytest_loader(loader):
            spec.loader = _TestLoader(spec.name, path, self._instrumenter, loader)  # type: ignore[assignment]
        patch_after_loading(spec.name, spec.loader)

    def _watch_run_path(self) -> None:
        """`runpy.run_path` asks no finder, and multiprocessing uses it to load the main script in a child."""
        original = runpy._get_code_from_file  # type: ignore[attr-defined]

        def get_code_from_file(*arguments: Any) -> Any:
            try:
                result = original(*arguments)
            except BaseException as error:
                hide_own_frame(error)
                raise
            try:
                path = (result[0] if isinstance(result, tuple) else result).co_filename
                # A `.pyc` names its source too, which may have changed since.
                given = [os.fsdecode(item) for item in arguments if isinstance(item, str | bytes | os.PathLike)]
                if path.endswith(".py") and path in given and self._scope.contains("__main__", path):
                    if code := self._instrumenter.compile("__main__", system.read_file(path), path, salt=None):
                        return (code, result[1]) if isinstance(result, tuple) else code
            except Exception as error:
                fault(error)
            return result

        runpy._get_code_from_file = get_code_from_file  # type: ignore[attr-defined]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, instrumenter: Instrumenter) -> None:
        super().__init__(name, path)
        self._instrumenter = instrumenter

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceFileLoader, (self.name, self.path)

    def get_code(self, fullname: str) -> CodeType | None:
        source = None
        try:
            source = self.get_data(self.path)
            if code := self._instrumenter.cached(self.name, source, self.path):
                return code
        except OSError:
            pass
        except Exception as error:
            fault(error)
        if source is not None and (code := self._instrumenter.compile_if_clean(self.name, source, self.path)):
            return code
        try:
            plain = super().get_code(fullname)  # for its errors and its warnings
        except BaseException as error:
            hide_own_frame(error)
            raise
        return (source is not None and self._instrumenter.compile(self.name, source, self.path)) or plain


def is_pytest_loader(loader: object) -> bool:
    return type(loader).__name__ == "AssertionRewritingHook"


def assertion_pass(loader: Any, source: bytes, path: str) -> Prepare:
    """It goes first. The other way round, probes would show in the messages of failed assertions."""
    rewrite = sys.modules[type(loader).__module__]
    return lambda tree: rewrite.rewrite_asserts(tree, source, path, loader.config)


class _TestLoader:
    """pytest's loader has no step to wrap, and what it caches would be loaded by plain runs."""

    def __init__(self, name: str, path: str, instrumenter: Instrumenter, original: Any) -> None:
        self._name, self._path, self._instrumenter, self._original = name, path, instrumenter, original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        code = self._code()
        # pytest knows the modules that it has rewritten by their loader.
        module.__loader__ = self._original
        if module.__spec__ is not None:
            module.__spec__.loader = self._original
        if code is None:
            self._original.exec_module(module)
        else:
            self._original._rewritten_names[module.__name__] = self._path
            exec(code, module.__dict__)

    def _code(self) -> CodeType | None:
        try:
            source = system.read_file(self._path)
            hook = self._original.config.getini("enable_assertion_pass_hook")
            tag = "".join(filter(str.isalnum, f"pytest{sys.modules['pytest'].__version__}{'hook' if hook else ''}"))
            prepare = assertion_pass(self._original, source, self._path)
            if code := self._instrumenter.cached(self._name, source, self._path, tag):
                return code
            compile_plain(source, self._path, prepare)  # once with its warnings, as in a plain run
            return self._instrumenter.compile(self._name, source, self._path, prepare, tag)
        except Exception as error:
            pass_on_if_the_programs(error)
            return None  # pytest's own loader will raise the same
