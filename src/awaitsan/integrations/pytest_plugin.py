"""The pytest entry point. It loads nothing more unless awaitsan is asked for."""

import sys
from collections.abc import Generator

import pytest

from awaitsan.settings import OPTIONS

MARKER = "awaitsan_ignore"
# The other options would have findings go somewhere else than to the tests.
_OFFERED = [name for name in OPTIONS if name not in ("only_in_debug", "summary_interval")]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("awaitsan", "races in async code")
    group.addoption("--awaitsan", action="store_true", help="fail every test in which a race occurs")
    group.addoption("--awaitsan-warn", action="store_true", help="report races, and fail nothing")
    for name in _OFFERED:
        option, flag = OPTIONS[name], "--awaitsan-" + name.replace("_", "-")
        if option.metavar:
            action = "append" if option.is_repeatable else "store"
            group.addoption(flag, action=action, metavar=option.metavar, help=option.help)
        else:
            group.addoption(flag, action="store_true", default=None, help=option.help)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """`pytest_configure` would be too late for conftest files and what they import."""
    _start(early_config, early_config.known_args_namespace)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(*kinds): this test races on purpose, so its findings do not count")
    _start(config, config.option)


def _start(config: pytest.Config, given: object) -> None:
    if config.pluginmanager.has_plugin("awaitsan-session"):
        return
    flags = {name: getattr(given, f"awaitsan_{name}", None) for name in _OFFERED}
    warns = getattr(given, "awaitsan_warn", False)
    is_implied = any(flags[name] for name in ("predict", "provoke", "strict"))
    if getattr(given, "awaitsan", False) or warns or is_implied:
        from awaitsan.integrations.pytest_session import PytestSession

        config.pluginmanager.register(PytestSession(config, flags, warns, MARKER), "awaitsan-session")
    elif (engine := sys.modules.get("awaitsan.engine")) and engine.Engine.instance:
        # Under `awaitsan run pytest`, pytest's import hook has just gone in front of ours.
        if engine.Engine.instance.instrumenter in sys.meta_path:
            engine.Engine.instance.instrumenter.install()
