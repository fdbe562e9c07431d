"""One typed object for flags, variables, keywords and `[tool.awaitsan]`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from awaitsan import system
from awaitsan.errors import UsageError
from awaitsan.faults import tell

_PREFIX = "AWAITSAN_"


@dataclass(frozen=True)
class Settings:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    report: str | None = None
    exit_zero: bool = False
    baseline: str | None = None
    sample_rate: float | None = None
    summary_interval: float = 60.0
    context_keys: tuple[str, ...] = ()
    predict: bool = False
    provoke: bool = False
    seed: int | None = None
    strict: bool = False
    only_in_debug: bool = False
    no_stores: bool = False
    all_frames: bool = False
    root: str = field(default_factory=system.current_folder)  # what the paths in reports are relative to


def _names(value: object, as_text: bool) -> tuple[str, ...]:
    if isinstance(value, str | os.PathLike):
        value = [part.strip() for part in str(value).split(",") if part.strip()] if as_text else [value]
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError("a list of strings")
    if not all(isinstance(item, str | os.PathLike) and item for item in value):
        raise ValueError("a list of non-empty strings")
    return tuple(map(os.fspath, value))


def _path(value: object, as_text: bool) -> str:
    if not isinstance(value, str | os.PathLike) or not value or "\0" in str(value):
        raise ValueError("a path")
    return os.path.expanduser(os.fspath(value))


def _switch(value: object, as_text: bool) -> bool:
    words = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
    if as_text and isinstance(value, str):
        value = words.get(value.strip().lower())
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _number(kind: type, least: float, most: float, wanted: str) -> Callable[[object, bool], Any]:
    def parse(value: Any, as_text: bool) -> Any:
        try:
            number = kind(value) if as_text or type(value) in (int, kind) else None
        except (ValueError, OverflowError):
            number = None
        if number is None or not least <= number <= most:
            raise ValueError(wanted)
        return number

    return parse


class Option(NamedTuple):
    parse: Callable[[object, bool], Any]
    metavar: str  # empty for a switch
    help: str

    @property
    def is_repeatable(self) -> bool:
        return self.parse is _names


OPTIONS = {
    "include": Option(_names, "NAME", "also watch this package, module or path (repeatable)"),
    "exclude": Option(_names, "NAME", "do not watch this package, module or path (repeatable)"),
    "report": Option(_path, "FILE", "also append findings to this file, as JSON Lines"),
    "exit_zero": Option(_switch, "", "findings leave the exit status alone"),
    "baseline": Option(_path, "FILE", "neither show nor fail the findings in this baseline or report"),
    "sample_rate": Option(
        _number(float, 0, 1, "a number from 0 to 1"), "R", "production mode: watch this share of the time, and log"
    ),
    "summary_interval": Option(
        _number(float, 0.1, 86_400, "a number of seconds from 0.1 to 86400"),
        "SECONDS",
        "in production mode (default 60)",
    ),
    "context_keys": Option(_names, "KEY", "copy this structlog context variable into findings (repeatable)"),
    "predict": Option(_switch, "", "also report windows that an unordered task could have entered"),
    "provoke": Option(_switch, "", "lengthen suspensions inside open windows, so that near misses happen"),
    "seed": Option(_number(int, -(2**63), 2**63, "a whole number"), "N", "for provoking (default: a new one each run)"),
    "strict": Option(_switch, "", "also report every data race"),
    "only_in_debug": Option(_switch, "", "watch only while the loop is in asyncio debug mode"),
    "no_stores": Option(_switch, "", "do not watch Redis, SQL or files"),
    "all_frames": Option(_switch, "", "show the frames of libraries too"),
}
# All that production mode depends on. There, any other bad setting is only named.
_OF_PRODUCTION = ("sample_rate", "summary_interval", "context_keys", "include", "exclude", "no_stores")


def resolve(
    flags: Mapping[str, object] | None = None,
    keywords: Mapping[str, object] | None = None,
    folder: str | None = None,
    flag_prefix: str = "--",
) -> Settings:
    """A flag beats a variable, which beats a keyword, which beats the file."""
    here = system.current_folder()
    problems: list[tuple[str, UsageError]] = []  # each with the name of its setting
    try:
        project, table = _project_table(folder or here)
    except UsageError as error:
        project, table = None, {}
        problems.append(("", error))
    variables = {
        name.removeprefix(_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and value.strip()
    }
    beside = system.parent_of(project or "")
    values = _layer(table, lambda key: f"{project}: [tool.awaitsan] {key}", False, beside, problems)
    values |= _layer(keywords or {}, lambda key: f"keyword {key}", False, here, None)
    values |= _layer(variables, lambda key: _PREFIX + key.upper(), True, here, problems)
    values |= _layer(flags or {}, lambda key: flag_prefix + key.replace("_", "-"), True, here, None)
    rate = values.get("sample_rate")
    for name, problem in problems:
        if rate is None or name in _OF_PRODUCTION:
            raise problem
        if rate:
            tell(f"ignored: {problem}")
    if rate is not None and not any((given or {}).get("provoke") for given in (flags, keywords)):
        values.pop("provoke", None)  # meant for the tests
    settings = Settings(**values, root=_repository(folder or here) or beside or folder or here)
    if settings.provoke and settings.sample_rate:
        raise UsageError("provoke delays the program on purpose, so it cannot be combined with sample-rate")
    if settings.provoke and settings.seed is None:
        return replace(settings, seed=int.from_bytes(system.random_bytes(2)))
    return settings


def _layer(
    given: Mapping[str, object],
    label: Callable[[str], str],
    as_text: bool,
    base: str,
    problems: list[tuple[str, UsageError]] | None,
) -> dict[str, Any]:
    """With no list for problems, they are raised."""
    values = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        try:
            if name not in OPTIONS:
                raise UsageError(f"{label(key)}: unknown setting{_suggestion(name)}")
            if value is None:
                continue
            parsed = OPTIONS[name].parse(value, as_text)
        except ValueError as error:
            problem = (
                error if type(error) is UsageError else UsageError(f"{label(key)}: expected {error}, got {value!r}")
            )
            if problems is None:
                raise problem from None
            problems.append((name, problem))
            continue
        if OPTIONS[name].parse is _path:
            parsed = system.joined(base, parsed)  # the program may change its directory
        elif name in ("include", "exclude"):
            parsed = tuple(system.normal_path(system.joined(base, item)) if is_path(item) else item for item in parsed)
        values[name] = parsed
    return values


def is_path(entry: str) -> bool:
    return os.sep in entry or "/" in entry or entry.endswith(".py") or entry in (".", "..")


def _suggestion(name: str) -> str:
    import difflib

    close = difflib.get_close_matches(name.lower(), OPTIONS, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; the settings are {', '.join(OPTIONS)}"


def _upwards(folder: str) -> list[str]:
    folders = [system.absolute_path(folder)]
    while (parent := system.parent_of(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def _repository(folder: str) -> str | None:
    return next((item for item in _upwards(folder) if system.exists(system.joined(item, ".git"))), None)


def _project_table(folder: str) -> tuple[str | None, Mapping[str, object]]:
    """The nearest `pyproject.toml`, and its table."""
    candidates = (system.joined(item, "pyproject.toml") for item in _upwards(folder))
    path = next(filter(system.is_file, candidates), None)
    if path is None:
        return None, {}
    import tomllib

    try:
        tools = tomllib.loads(system.read_file(path).decode("utf-8-sig")).get("tool", {})
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    table = tools.get("awaitsan", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.awaitsan must be a table")
    return path, table
