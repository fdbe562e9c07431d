"""The pytest entry point. It loads nothing more unless awaitsan is asked for, and suits old releases too."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Generator

import pytest

from awaitsan.settings import OPTIONS

MARKERS = {
    "awaitsan_ignore(*kinds)": "this test races on purpose, so its findings do not count",
    "awaitsan_twice": "under --awaitsan, also make each call of this test twice at once",
}
# The other options would have findings go somewhere else than to the tests.
_OFFERED = [name for name in OPTIONS if name not in ("only_in_debug", "summary_interval")]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("awaitsan", "races in async code")
    group.addoption("--awaitsan", action="store_true", help="fail every test in which a race occurs")
    group.addoption("--awaitsan-warn", action="store_true", help="report races, and fail nothing")
    group.addoption("--awaitsan-twice", action="store_true", help="also make the tests' calls twice at once, apart")
    group.addoption("--awaitsan-twice-limit", type=float, metavar="SECONDS", help="spend no longer on doubled calls")
    for name in _OFFERED:
        option, flag = OPTIONS[name], "--awaitsan-" + name.replace("_", "-")
        if option.metavar:
            action = "append" if option.is_repeatable else "store"
            group.addoption(flag, action=action, metavar=option.metavar, help=option.help)
        else:
            group.addoption(flag, action="store_true", default=None, help=option.help)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """`pytest_configure` would be too late for conftest files and what they import."""
    _start(early_config, early_config.known_args_namespace)
    yield


def pytest_configure(config: pytest.Config) -> None:
    for marker, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")
    _start(config, config.option)


def _start(config: pytest.Config, given: object) -> None:
    if config.pluginmanager.has_plugin("awaitsan-session"):
        return
    flags = {name: getattr(given, f"awaitsan_{name}", None) for name in _OFFERED}
    warns = getattr(given, "awaitsan_warn", False)
    is_implied = any(flags[name] for name in ("predict", "provoke", "strict"))
    doubles = getattr(given, "awaitsan_twice", False)
    if getattr(given, "awaitsan", False) or warns or is_implied or doubles:
        if "wrapper" not in inspect.signature(pytest.hookimpl).parameters or not hasattr(pytest, "TestReport"):
            raise pytest.UsageError("awaitsan needs pytest 7 and pluggy 1.1, or later releases")
        from awaitsan.integrations.pytest_session import PytestSession

        config.pluginmanager.register(PytestSession(config, flags, warns, doubles), "awaitsan-session")
    elif process := getattr(getattr(sys.modules.get("awaitsan.runtime.process"), "Process", None), "instance", None):
        # Under `awaitsan run pytest`, pytest's import hook has just gone in front of ours.
        if process.finder in sys.meta_path:
            process.finder.install()
