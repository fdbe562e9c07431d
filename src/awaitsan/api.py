"""`install` and `watch`."""

import atexit
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypedDict, Unpack

from awaitsan import system
from awaitsan.errors import UsageError
from awaitsan.faults import tell
from awaitsan.finding import Finding
from awaitsan.loading.scope import Scope
from awaitsan.runtime.collector import add_to
from awaitsan.runtime.process import Process
from awaitsan.runtime.session import Session, is_alone
from awaitsan.settings import Settings, resolve

Path = str | os.PathLike[str]


class WatchOptions(TypedDict, total=False):
    include: Path | Sequence[Path]
    exclude: Path | Sequence[Path]
    predict: bool
    provoke: bool
    seed: int | None
    strict: bool
    no_stores: bool


class InstallOptions(WatchOptions, total=False):
    report: Path | None
    exit_zero: bool
    baseline: Path | None
    sample_rate: float | None
    summary_interval: float
    context_keys: str | Sequence[str]
    only_in_debug: bool
    all_frames: bool
    on_finding: Callable[[Finding], object] | None


def install(**options: Unpack[InstallOptions]) -> None:
    """Watch this process from now on. The keywords are the options of `awaitsan run`.

    Where awaitsan is running already, this only adds to the scope. Raises UsageError for a bad setting.
    """
    caller = sys._getframe(1).f_globals
    on_finding = options.pop("on_finding", None)
    if on_finding is not None and not callable(on_finding):
        raise UsageError(f"keyword on_finding: expected a callable, got {on_finding!r}")
    settings = resolve(keywords=options)
    if settings.sample_rate == 0:
        return
    scope, session = _scope_around(caller, settings), Session.active
    if session is None:
        session = Session(settings, scope)
        session.start(caller)
        close = partial(_close, session, system.process_id())
        atexit.register(close)
        session.end_with(close)
    elif not session.settings.only_in_debug:
        Process.covering(scope, settings.root).rewrite(switchable=True)
    if on_finding is not None:
        session.collector.on_new.append(partial(_hand_to, on_finding))


def _hand_to(on_finding: Callable[[Finding], object], finding: Finding) -> None:
    try:
        result = on_finding(replace(finding))
        if inspect.iscoroutine(result):
            result.close()
            tell("on_finding is an async function, and cannot be awaited there: give a plain one")
    except Exception as error:
        tell(f"on_finding raised {type(error).__name__}; the program goes on")


def _close(session: Session, installer: int) -> None:
    session.close()
    if system.process_id() == installer:
        session.print_closing(session.totals())


def watch(**options: Unpack[WatchOptions]) -> AbstractContextManager[list[Finding]]:
    """Collect the findings that occur in a `with` block. They are not printed, and fail nothing."""
    if unknown := sorted(options.keys() - WatchOptions.__annotations__.keys()):
        raise TypeError(f"watch() got an unexpected keyword argument {unknown[0]!r}")
    return _watching(sys._getframe(1).f_globals, resolve(keywords=options))


@contextmanager
def _watching(caller: dict[str, Any], settings: Settings) -> Iterator[list[Finding]]:
    process = Process.covering(_scope_around(caller, settings), settings.root, is_alone())
    outer = process.modes
    modes = {
        name: getattr(settings, name) or getattr(outer, name) for name in ("predict", "provoke", "strict", "no_stores")
    }
    process.set_modes(replace(outer, **modes, seed=outer.seed if settings.seed is None else settings.seed))
    process.rewrite(switchable=True)
    process.sweep_again_later(caller)
    findings: list[Finding] = []
    watchers, reason = process.collector.watchers, object()
    if not watchers:  # or another block would lose its open windows
        process.reset()
    watcher = partial(_collect, findings, cache(partial(_is_excluded, process, Scope((), (), settings.exclude))))
    watchers.append(watcher)
    process.collector.watches += 1
    process.switch(reason, True)
    try:
        yield findings
    finally:
        process.switch(reason, False)
        watchers.remove(watcher)
        process.set_modes(outer)
        if caller.get("__file__") not in process.instrumenter.modules.values() and not process.coverage.functions_run():
            tell("watch() saw no watched code run. It watches modules in files, and not the cells of a notebook")


def _collect(findings: list[Finding], is_excluded: Callable[[str], bool], finding: Finding) -> None:
    if not any(is_excluded(access.path) for access in (finding.first, finding.other, finding.then) if access):
        add_to(findings, finding)


def _is_excluded(process: Process, scope: Scope, shown: str) -> bool:
    """A module that this block excludes may have been rewritten for another."""
    modules = list(process.instrumenter.modules.items())
    return any(scope.excludes(name, path) and process.builder.relative_path(path) == shown for name, path in modules)


def _scope_around(caller: dict[str, Any], settings: Settings) -> Scope:
    """The working directory, the main script's folder, and the caller's own package, wherever that is installed."""
    scope = Scope([system.current_folder()], settings.include, settings.exclude)
    if isinstance(file := caller.get("__file__"), str):
        file = system.real_path(file)
        scope.files.add(file)
        folder = system.parent_of(file)
        for _ in range(str(caller.get("__package__") or "").count(".")):
            folder = system.parent_of(folder)
        if caller.get("__package__") or caller.get("__name__") == "__main__":
            scope.folders.append(folder)
    return scope
