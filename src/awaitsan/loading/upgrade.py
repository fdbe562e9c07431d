"""Gives rewritten code to the functions of modules that were imported before the hook."""

import gc
import inspect
import sys
from asyncio import _get_running_loop
from types import CodeType, CoroutineType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from awaitsan import system
from awaitsan.backends.patching import copy_marks
from awaitsan.loading.escapes import not_as_compiled
from awaitsan.loading.foreign import compile_plain, pass_of
from awaitsan.loading.hook import assertion_pass, is_pytest_loader
from awaitsan.loading.instrumenter import Instrumenter
from awaitsan.rewrite.quietly import without_warnings
from awaitsan.watching.layouts import referents_of
from awaitsan.watching.sites import function_in

Key = tuple[str, int]  # a function's qualified name and first line, which lambdas may share


class _Upgrade(NamedTuple):
    """One module's functions, plain and rewritten."""

    name: str
    olds: dict[Key, list[CodeType]]
    news: dict[Key, list[CodeType]]


class Upgrader:
    def __init__(self, instrumenter: Instrumenter) -> None:
        self._instrumenter = instrumenter
        self._upgrades: dict[str, _Upgrade] = {}  # by file
        self._namespaces: dict[int, dict[str, Any]] = {}  # of the modules that were upgraded
        self._caller: dict[str, Any] = {}
        self._caller_frame: FrameType | None = None  # while the calling module is still being run
        self._swept_with = -1
        self._defines_more = False  # a function of the caller's runs old code, which has functions in it
        self._swept_for: set[CodeType] = set()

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
                self._namespaces[id(namespace)] = namespace
                self._prepare(name, path, namespace.get("__loader__"))

    def _prepare(self, name: str, path: str, loader: object) -> None:
        try:
            with without_warnings():
                source = system.read_file(path)
                prepare = (assertion_pass if is_pytest_loader(loader) else pass_of)(loader, source, path)
                plain = compile_plain(source, path, prepare)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            self._instrumenter.skipped[name] = f"its source cannot be read again: {type(error).__name__}"
            return
        rewritten = None if prepare else self._instrumenter.cached(name, source, path)
        rewritten = rewritten or self._instrumenter.compile(name, source, path, prepare, salt=None if prepare else b"")
        if rewritten is not None:
            self._upgrades[path] = _Upgrade(name, _functions_in(plain), _functions_in(rewritten))

    def has(self, path: str) -> bool:
        return path in self._upgrades

    def sweep(self) -> None:
        """Swap the code of every function that still is what its source compiles to."""
        if not self._upgrades:
            return
        listed = gc.get_objects()
        if gc.get_freeze_count():
            frozen = self._namespaces.keys() - map(id, listed)
            listed += _reachable_from([self._namespaces[address] for address in frozen])
        for function in listed:
            if type(function) is FunctionType and (new := self._replacement(function.__code__)):
                copy_marks(function.__code__, new)
                function.__code__ = new

    def expect_more(self, namespace: dict[str, Any], frame: FrameType | None) -> None:
        self._caller, self._swept_with, self._caller_frame = namespace, -1, None
        self._defines_more, self._swept_for = False, set()
        while frame is not None and (frame.f_globals is not namespace or frame.f_code.co_name != "<module>"):
            if frame.f_code.co_filename in self._upgrades:
                inner = (code for codes in _functions_in(frame.f_code).values() for code in codes)
                self._defines_more = self._defines_more or any(map(self._replacement, inner))
            frame = frame.f_back
        self._caller_frame = frame

    def catch_up(self, coroutine: Any, is_in_a_block: bool) -> tuple[Any, bool]:
        """Before a task starts. Also returns whether the caller can define no more, so that this was the last time."""
        self._defines_more = self._defines_more and is_in_a_block
        if len(self._caller) != self._swept_with or (self._defines_more and self._may_be_news(coroutine)):
            self._swept_with = len(self._caller)
            self.sweep()
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self._caller_frame:
            frame = frame.f_back
        return self.renew(coroutine), frame is None and not self._defines_more

    def _may_be_news(self, coroutine: Any) -> bool:
        """A sweep takes long. So it is for the first task of each function that is old, or that starts a loop."""
        code = coroutine.cr_code if type(coroutine) is CoroutineType else None
        if code is None or code in self._swept_for or not (_get_running_loop() is None or self._replacement(code)):
            return False
        self._swept_for.add(code)
        return True

    def _replacement(self, code: CodeType) -> CodeType | None:
        upgrade = self._upgrades.get(code.co_filename)
        if upgrade is None:
            return None
        key, own = (code.co_qualname, code.co_firstlineno), function_in(code)
        marks = code.co_flags & inspect.CO_ITERABLE_COROUTINE  # from `types.coroutine`
        if own is None and _with_flags(code, code.co_flags ^ marks) not in upgrade.olds.get(key, ()):
            if not code.co_name.startswith("<"):  # as a module's body and a probe's lambda do
                self._instrumenter.skipped.setdefault(upgrade.name, not_as_compiled(code))
            return None
        new = _counterpart(code, upgrade.news.get(key, []))
        function = None if new is None else function_in(new)
        if new is None or function is None or function is own or not self._instrumenter.is_current(function):
            return None
        is_edited = own is not None and own.module.lines() != function.module.lines()
        return None if is_edited else _with_flags(new, new.co_flags | marks)

    def renew(self, coroutine: Any) -> Any:
        """In `asyncio.run(main())`, the coroutine is made before any sweep. It has not started, so make it again."""
        if type(coroutine) is not CoroutineType or inspect.getcoroutinestate(coroutine) != inspect.CORO_CREATED:
            return coroutine
        frame, code = coroutine.cr_frame, self._replacement(coroutine.cr_code)
        if frame is None or code is None:
            return coroutine
        function = next(part for part in gc.get_referents(coroutine) if type(part) is FunctionType)  # before any local
        given = inspect.getargvalues(frame)
        positional = [given.locals[name] for name in given.args[: code.co_argcount]]
        keywords = {name: given.locals[name] for name in given.args[code.co_argcount :]}
        positional += given.locals[given.varargs] if given.varargs else ()
        keywords |= given.locals[given.keywords] if given.keywords else {}
        renewed = FunctionType(code, frame.f_globals, closure=function.__closure__)(*positional, **keywords)
        renewed.__name__, renewed.__qualname__ = coroutine.__name__, coroutine.__qualname__
        coroutine.close()
        return renewed


def _with_flags(code: CodeType, flags: int) -> CodeType:
    return code if flags == code.co_flags else code.replace(co_flags=flags)


def _counterpart(code: CodeType, alike: list[CodeType]) -> CodeType | None:
    """Lambdas on one line are told apart by their columns. In doubt there is none."""
    alike = [item for item in alike if item.co_freevars == code.co_freevars]
    if len(alike) < 2:
        return next(iter(alike), None)
    places = set(code.co_positions())
    shared = [len(places.intersection(item.co_positions())) for item in alike]
    return alike[shared.index(max(shared))] if shared.count(max(shared)) == 1 else None


def _reachable_from(namespaces: list[dict[str, Any]]) -> list[object]:
    """`gc.get_objects` leaves out what `gc.freeze` has put aside. The search stops at other modules."""
    found: list[object] = list(namespaces)
    seen = set(map(id, found))
    seen.update(id(vars(module)) for module in list(sys.modules.values()) if type(module) is ModuleType)
    for item in found:
        for part in referents_of(item):
            if id(part) not in seen and gc.is_tracked(part):
                seen.add(id(part))
                found.append(part)
    return found


def _functions_in(module: CodeType) -> dict[Key, list[CodeType]]:
    found: dict[Key, list[CodeType]] = {}
    pending = [module]
    while pending:
        for constant in pending.pop().co_consts:
            if type(constant) is CodeType:
                pending.append(constant)
                found.setdefault((constant.co_qualname, constant.co_firstlineno), []).append(constant)
    return found
