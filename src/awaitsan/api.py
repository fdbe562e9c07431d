"""`install` and `watch`."""

import atexit
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from awaitsan.engine import Engine
from awaitsan.instrument.scope import Scope
from awaitsan.report.model import Finding
from awaitsan.session import Session
from awaitsan.settings import Settings, resolve

Path = str | os.PathLike[str]


class WatchOptions(TypedDict, total=False):
    include: Path | Sequence[Path]
    exclude: Path | Sequence[Path]
    predict: bool
    provoke: bool
    seed: int | None
    strict: bool


class InstallOptions(WatchOptions, total=False):
    report: Path | None
    exit_zero: bool
    baseline: Path | None
    sample_rate: float | None
    summary_interval: float
    context_keys: str | Sequence[str]
    only_in_debug: bool


def install(**options: Unpack[InstallOptions]) -> None:
    """Watch this process from now on. The keywords are the options of `awaitsan run`.

    Where awaitsan is running already, this only adds to the scope. Raises UsageError for a bad setting.
    """
    caller = sys._getframe(1).f_globals
    settings = resolve(keywords=options)
    if settings.sample_rate == 0:
        return
    scope = _scope_around(caller, settings)
    if Session.active is not None:
        if not Session.active.settings.only_in_debug:
            Engine.covering(scope, settings.root).rewrite(switchable=True)
        return
    session = Session(settings, scope)
    session.start(caller)
    atexit.register(_close, session, os.getpid())


def _close(session: Session, installer: int) -> None:
    session.close()
    if os.getpid() == installer:
        session.print_closing(session.totals())


def watch(**options: Unpack[WatchOptions]) -> AbstractContextManager[list[Finding]]:
    """Collect the findings that occur in a `with` block. They are not printed, and fail nothing."""
    if unknown := sorted(options.keys() - WatchOptions.__annotations__.keys()):
        raise TypeError(f"watch() got an unexpected keyword argument {unknown[0]!r}")
    return _watching(sys._getframe(1).f_globals, resolve(keywords=options))


@contextmanager
def _watching(caller: dict[str, Any], settings: Settings) -> Iterator[list[Finding]]:
    engine = Engine.covering(_scope_around(caller, settings), settings.root)
    outer = engine.modes
    modes = {name: getattr(settings, name) or getattr(outer, name) for name in ("predict", "provoke", "strict")}
    engine.set_modes(replace(outer, **modes, seed=outer.seed if settings.seed is None else settings.seed))
    engine.rewrite(switchable=True)
    engine.sweep_again_later(caller)
    engine.start_afresh()
    findings: list[Finding] = []
    watchers, reason = engine.collector.watchers, object()
    watchers.append(findings)
    engine.collector.watches += 1
    engine.switch(reason, True)
    try:
        yield findings
    finally:
        engine.switch(reason, False)
        watchers[:] = [watcher for watcher in watchers if watcher is not findings]
        engine.set_modes(outer)


def _scope_around(caller: dict[str, Any], settings: Settings) -> Scope:
    """The working directory, the main script's folder, and the caller's own package, wherever that is installed."""
    scope = Scope([os.getcwd()], settings.include, settings.exclude)
    if isinstance(file := caller.get("__file__"), str):
        file = os.path.realpath(file)
        scope.files.add(file)
        folder = os.path.dirname(file)
        for _ in range(str(caller.get("__package__") or "").count(".")):
            folder = os.path.dirname(folder)
        if caller.get("__package__") or caller.get("__name__") == "__main__":
            scope.folders.append(folder)
    return scope
