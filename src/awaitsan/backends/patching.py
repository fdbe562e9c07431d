"""Patches a library when the program imports it, and not before."""

import functools
import sys
from asyncio import Handle
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any, TypeVar

from awaitsan.faults import DISGUISE, OWN_FOLDER, fault, hide_own_frame

Patch = Callable[[Any], None]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_if_of_the_import_system(function: _Function) -> _Function:
    """A warning that names a caller skips the import system's frames, and must skip a wrapper's too."""
    function.__code__ = function.__code__.replace(co_filename=DISGUISE)
    return function


class _ImportWatcher:
    def __init__(self) -> None:
        self.patches: dict[str, list[Patch]] = {}
        self._asking: set[str] = set()

    def _patches_for(self, name: str) -> list[Patch]:
        return self.patches.get(name) or self.patches.get(f"*.{name.rpartition('.')[2]}") or []

    @as_if_of_the_import_system
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in self._asking or not self._patches_for(fullname):
            return None
        self._asking.add(fullname)
        try:
            spec = ask_other_finders(self, fullname, path, target)
        finally:
            self._asking.discard(fullname)
        if spec is not None:
            self.patch_after_loading(fullname, spec.loader)
        return spec

    def patch_after_loading(self, name: str, loader: Any) -> None:
        if not self._patches_for(name) or isinstance(loader, type) or not hasattr(loader, "__dict__"):
            return
        if "exec_module" in vars(loader):
            return

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            try:
                loader.exec_module(module)
            except BaseException as error:
                hide_own_frame(error)
                raise
            patches = self._patches_for(name)
            self.patches.pop(name, None)
            for patch in patches:
                _apply(patch, module)

        loader.exec_module = as_if_of_the_import_system(exec_module)


_watcher = _ImportWatcher()
patch_after_loading = _watcher.patch_after_loading  # for a hook that gives a module another loader


@as_if_of_the_import_system
def ask_other_finders(
    asker: object, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    # All of them, because editable installs put a finder of their own after the usual one.
    for finder in list(sys.meta_path):
        if finder is not asker and hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
            return spec
    return None


def when_imported(name: str, patch: Patch) -> None:
    """`*.name` stands for a module of that name in any package."""
    if name in sys.modules:
        _apply(patch, sys.modules[name])
        return
    for loaded in [loaded for loaded in sys.modules if name.startswith("*") and loaded.endswith(name[1:])]:
        _apply(patch, sys.modules[loaded])
    _watcher.patches.setdefault(name, []).append(patch)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def _apply(patch: Patch, module: ModuleType) -> None:
    try:
        patch(module)
    except Exception as error:
        fault(error)


def hide_own_origin(made: object) -> None:
    """In debug mode, a handle or a task notes the stack that made it, and shows the last entry."""
    if origin := getattr(made, "_source_traceback", None):
        origin[:] = [entry for entry in origin if not entry.filename.startswith((OWN_FOLDER, DISGUISE))]


def without_own_origin(result: object) -> Any:
    if issubclass(type(result), Handle):
        hide_own_origin(result)
    return result


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a method with a function that also takes the original. Neither shows in tracebacks."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def method(*arguments: Any, **options: Any) -> Any:
            try:
                return without_own_origin(wrapper(original, *arguments, **options))
            except BaseException as error:
                hide_own_frame(error)
                hide_own_frame(error)
                del arguments, options  # the traceback leads here, and a future among them leads to the error
                raise

        setattr(owner, name, method)

    return replace


def before(owner: Any, name: str, listener: Callable[..., object]) -> None:
    """The listener gets the positional arguments."""
    _listen(owner, name, listener, None)


def after(owner: Any, name: str, listener: Callable[..., object]) -> None:
    """The listener gets the result, and then the positional arguments."""
    _listen(owner, name, None, listener)


def _listen(owner: Any, name: str, first: Callable[..., object] | None, last: Callable[..., object] | None) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        try:
            if first is not None:
                first(*arguments)
        except Exception as error:
            fault(error)
        try:
            result = original(*arguments, **options)
        except BaseException as error:
            hide_own_frame(error)
            raise
        try:
            if last is not None:
                last(result, *arguments)
        except Exception as error:
            fault(error)
        return result if result is None else without_own_origin(result)

    setattr(owner, name, method)


def copy_marks(old: CodeType, new: CodeType) -> None:
    """trio notes which functions are safe from KeyboardInterrupt by their code, so swapped code needs the same note."""
    marks = getattr(sys.modules.get("trio._core._ki"), "_CODE_KI_PROTECTION_STATUS_WMAP", None)
    if marks is not None:
        with suppress(KeyError):
            marks[new] = marks[old]


def for_each_loop_class(patch: Patch) -> None:
    when_imported("asyncio", lambda asyncio: patch(asyncio.BaseEventLoop))
    when_imported("uvloop", lambda uvloop: patch(uvloop.Loop))
