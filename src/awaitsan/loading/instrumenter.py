"""Rewrites one module, or takes that work from the cache."""

from collections.abc import Callable
from types import CodeType

from awaitsan import late
from awaitsan.errors import TooLargeError
from awaitsan.faults import pass_on_if_the_programs
from awaitsan.loading.cache import CacheEntry
from awaitsan.loading.foreign import Prepare
from awaitsan.loading.link import Linker
from awaitsan.loading.scope import Scope
from awaitsan.plan import ModulePlan, Variant
from awaitsan.watching.sites import Function


class Instrumenter:
    """Gives rewritten code for a source, and knows which modules got it."""

    def __init__(self, scope: Scope, linker: Linker) -> None:
        self.scope = scope
        self.variant = Variant()
        self.test_pass: Callable[[str], Prepare | None] | None = None  # gives a further pass, for test code
        self.test_salt = b""  # what else that pass depends on
        self._linker = linker
        self.modules: dict[str, str] = {}  # the file of each watched module
        self.skipped: dict[str, str] = {}

    def cached(self, name: str, source: bytes, path: str, tag: str = "") -> CodeType | None:
        plan = self._entry(source, path, tag).load()
        return None if plan is None else self._linked(name, path, plan)

    def _linked(self, name: str, path: str, plan: ModulePlan) -> CodeType:
        code = self._linker.link(plan)
        self.modules[name] = path
        self.skipped.pop(name, None)
        return code

    def is_current(self, function: Function) -> bool:
        """Whether it is from the latest rewriting of its file, and not from before a reload."""
        latest = self._linker.functions[function.module.path]
        return bool(latest) and latest[0].module is function.module

    def _entry(self, source: bytes, path: str, tag: str) -> CacheEntry:
        if self.test_pass and self.test_pass(path):
            source, tag = source + self.test_salt, tag + "twice"
        return CacheEntry(source, path, self.variant.tag + tag)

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

    def compile_script(self, source: bytes, path: str, plain: CodeType) -> CodeType:
        """It gets no cache. One that defines no function has nothing to rewrite, and is spared loading the rewriter."""
        if CodeType not in map(type, plain.co_consts):
            return self._linked("__main__", path, ModulePlan(plain, b"", {}, (), (), b""))
        return self.compile("__main__", source, path, salt=None) or plain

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
        with late.importing():  # a warm start never needs it
            from awaitsan.rewrite.compiler import compile_watched

        passes = [item for item in (self.test_pass and self.test_pass(path), prepare) if item]
        plan = compile_watched(source, path, self.variant, passes, may_warn)
        if salt is not None:
            self._entry(source + salt, path, tag).store(plan)
        return self._linked(name, path, plan)
