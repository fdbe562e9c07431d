"""The import hook."""

import ast
import importlib._bootstrap
import importlib.util
import marshal
import runpy
import sys
from _thread import get_ident
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from awaitsan import system
from awaitsan.backends.patching import after, as_if_of_the_import_system, ask_other_finders, patch_after_loading
from awaitsan.errors import TooLargeError
from awaitsan.faults import fault, hide_own_frame, pass_on_if_the_programs
from awaitsan.loading import foreign, originals
from awaitsan.loading.cache import CacheEntry
from awaitsan.loading.foreign import Prepare
from awaitsan.loading.link import Linker
from awaitsan.loading.scope import Scope
from awaitsan.plan import Variant
from awaitsan.watching.sites import Function


class Instrumenter:
    """Finds modules that are in scope, and gives them rewritten code."""

    def __init__(self, scope: Scope, linker: Linker) -> None:
        self.scope = scope
        self.variant = Variant()
        self.test_pass: Callable[[str], Prepare | None] | None = None  # gives a further pass, for test code
        self._linker = linker
        self.modules: dict[str, str] = {}  # the file of each watched module
        self.skipped: dict[str, str] = {}
        self._asking: set[tuple[int, str]] = set()

    def install(self) -> None:
        """Also call this after another hook has put itself in front."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        else:
            self._watch_run_path()
            after(importlib.util, "spec_from_file_location", self._spec_made)
            after(importlib._bootstrap, "_init_module_attrs", self._about_to_run)
        sys.meta_path.insert(0, self)

    def cached(self, name: str, source: bytes, path: str, tag: str = "") -> CodeType | None:
        plan = self._entry(source, path, tag).load()
        if plan is None:
            return None
        self.modules[name] = path
        return self._linker.link(plan)

    def is_current(self, function: Function) -> bool:
        """Whether it is from the latest rewriting of its file, and not from before a reload."""
        latest = self._linker.functions[function.module.path]
        return bool(latest) and latest[0].module is function.module

    def _entry(self, source: bytes, path: str, tag: str) -> CacheEntry:
        return CacheEntry(
            source, path, self.variant.tag + tag + "twice" * bool(self.test_pass and self.test_pass(path))
        )

    def compile(
        self,
        name: str,
        source: bytes,
        path: str,
        prepare: Prepare | None = None,
        tag: str = "",
        salt: bytes | None = b"",
    ) -> CodeType | None:
        """Rewritten code for a source whose errors and warnings have been shown, or None with the reason noted.

        It is cached for this source and `salt`, unless that is None.
        """
        try:
            return self._rewritten(name, source, path, prepare, tag, salt, may_warn=True)
        except TooLargeError as error:
            self.skipped[name] = f"too large to analyse: {error}"
        except (RecursionError, MemoryError):
            self.skipped[name] = "too deeply nested to analyse"
        except Exception as error:
            pass_on_if_the_programs(error)
            self.skipped[name] = f"could not be rewritten: {type(error).__name__}: {error}"
        return None

    def compile_if_clean(self, name: str, source: bytes, path: str) -> CodeType | None:
        """None if there is any error or warning, which only a plain compilation shows as the program would."""
        if self.test_pass and self.test_pass(path):
            return None  # that pass moves code, which could hide an error
        try:
            return self._rewritten(name, source, path, None, "", b"", may_warn=False)
        except Exception as error:
            pass_on_if_the_programs(error)
            return None

    def _rewritten(
        self, name: str, source: bytes, path: str, prepare: Prepare | None, tag: str, salt: bytes | None, may_warn: bool
    ) -> CodeType:
        from awaitsan.rewrite.compiler import compile_watched  # a warm start never needs it

        passes = [item for item in (self.test_pass and self.test_pass(path), prepare) if item]
        plan = compile_watched(source, path, self.variant, passes, may_warn)
        if salt is not None:
            self._entry(source + salt, path, tag).store(plan)
        code = self._linker.link(plan)
        self.modules[name] = path
        return code

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (get_ident(), name) in self._asking:
            return None
        self._asking.add((get_ident(), name))
        try:
            spec = ask_other_finders(self, name, path, target)
        except BaseException as error:
            hide_own_frame(error)
            raise
        finally:
            self._asking.discard((get_ident(), name))
        self._consider(name, spec)
        return spec

    def _spec_made(self, spec: ModuleSpec | None, *_: object) -> None:
        """Plugins and settings are often loaded by their path, which asks no finder."""
        if spec is not None and type(spec.loader) is SourceFileLoader:
            self._consider(spec.name, spec)

    def _consider(self, name: str, spec: ModuleSpec | None) -> None:
        try:
            if spec is not None and type(spec.loader) is not _Loader and spec.origin and spec.origin.endswith(".py"):
                if self.scope.contains(name, spec.origin):
                    self._take_over(spec, spec.origin)
        except Exception as error:
            fault(error)

    def _take_over(self, spec: ModuleSpec, path: str) -> None:
        loader = spec.loader
        # The exact type: a subclass is another tool's hook, and replacing it would drop that tool's work.
        if type(loader) is SourceFileLoader:
            spec.loader = _Loader(loader.name, loader.path, self)
        elif is_pytest_loader(loader):
            spec.loader = _TestLoader(spec.name, path, self, loader)  # type: ignore[assignment]
        else:
            self._share(spec.name, path, loader)
        patch_after_loading(spec.name, spec.loader)

    def _about_to_run(self, result: object, spec: ModuleSpec, *_: object) -> None:
        """Every import comes here, also where a finder in front of this one has answered."""
        name, path = spec.name, spec.origin
        if type(spec.loader) not in (_Loader, _TestLoader) and type(path) is str and path.endswith(".py"):
            if self.scope.contains(name, path) and type(foreign.source_loader_in(spec.loader)) is not _Loader:
                kind = type(spec.loader)
                self.skipped[name] = f"loaded by {kind.__module__}.{kind.__qualname__}"  # until its code is asked for
                self._share(name, path, spec.loader)

    def _share(self, name: str, path: str, outer: object) -> None:
        """The other tool's loader stays. Its next code is rewritten once the tool has done all its work on it."""
        loader: Any = foreign.source_loader_in(outer)
        if loader is None or type(loader) is _Loader or "get_code" in vars(loader):
            return

        def get_code(*arguments: Any, **options: Any) -> Any:
            if vars(loader).get("get_code") is get_code:
                del loader.get_code
            with foreign.noting_compilations(loader) as compiled:
                try:
                    code = type(loader).get_code(loader, *arguments, **options)
                except BaseException as error:
                    self.skipped.pop(name, None)  # it does not run at all
                    hide_own_frame(error)
                    raise
            try:
                return (type(code) is CodeType and self._rewritten_beside(name, path, loader, code, compiled)) or code
            except OSError:  # it has no file
                return code
            except Exception as error:
                fault(error)
                return code

        loader.get_code = as_if_of_the_import_system(get_code)

    def _rewritten_beside(
        self, name: str, path: str, loader: object, theirs: CodeType, compiled: list[object]
    ) -> CodeType | None:
        from awaitsan.rewrite.quietly import without_warnings

        source, prepare = system.read_file(path), None
        self.skipped[name] = f"{type(loader).__qualname__} gives other code than its source compiles to"
        try:
            salt = marshal.dumps(theirs, 2)  # later formats depend on reference counts
        except ValueError:
            return None
        code = self.cached(name, source + salt, path, "hooked")
        if code is None:
            with without_warnings():
                if not foreign.gives(theirs, source, path, None):
                    prepare = foreign.pass_of(loader, source, path, compiled)
                    if prepare is None or not foreign.gives(theirs, source, path, prepare):
                        return None
            code = self.compile(name, source, path, prepare, "hooked", salt)
        if code is not None:
            originals.note(path, theirs)
            self.skipped.pop(name, None)
        return code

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
                if path.endswith(".py") and self.scope.contains("__main__", path):
                    if code := self.compile("__main__", system.read_file(path), path, salt=None):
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
            tree = ast.parse(source, self._path)  # once with its warnings, as in a plain run
            prepare(tree)
            compile(tree, self._path, "exec", dont_inherit=True)
            return self._instrumenter.compile(self._name, source, self._path, prepare, tag)
        except Exception as error:
            pass_on_if_the_programs(error)
            return None  # pytest's own loader will raise the same
