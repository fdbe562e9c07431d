"""Sends records through the application's own structlog configuration."""

import json
import sys
from collections.abc import Sequence
from contextvars import Context
from typing import Any

import structlog

from awaitsan.faults import tell
from awaitsan.report.model import Record

LARGEST_EVENT = 7000  # with room under 8 KB for what the application's processors add
_LONGEST_TEXT = 200


class EventLog:
    def __init__(self, root: str) -> None:
        self._root = root
        self._has_failed = False

    def append(self, record: Record) -> None:
        is_finding = record["type"] == "finding"
        event = _fit_finding(record, self._root) if is_finding else _fit_summary(record)
        try:
            # In an empty context, so that the variables that the application has bound stay out.
            Context().run(_log, "warning" if is_finding else "info", f"awaitsan.{record['type']}", event)
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                tell(f"the application's logger raised {type(error).__name__}; records go to standard error")
            _log_to_standard_error(f"awaitsan.{record['type']}", event)


def _log(level: str, name: str, event: Record) -> None:
    if structlog.is_configured():
        getattr(structlog.get_logger("awaitsan"), level)(name, **event)
    else:
        _log_to_standard_error(name, event)  # structlog's default is standard output, which is the program's


def _log_to_standard_error(name: str, event: Record) -> None:
    try:
        sys.stderr.write(json.dumps({"event": name, **event}) + "\n")
        sys.stderr.flush()
    except (OSError, ValueError, AttributeError):
        pass


def bound_values(keys: Sequence[str]) -> dict[str, Any]:
    bound = structlog.contextvars.get_contextvars()
    return {key: _plain(bound[key]) for key in keys if key in bound}


def _plain(value: Any) -> object:
    """Never `str(value)` of the application's own classes: that would run their code."""
    if value is None or type(value) in (bool, int, float):
        return value
    if issubclass(type(value), str):
        return str.__getitem__(value, slice(_LONGEST_TEXT))
    return str(value) if type(value).__module__ == "uuid" else f"<{type(value).__name__}>"


def _size(record: Record) -> int:
    return len(json.dumps(record))


def _fit_finding(record: Record, root: str) -> Record:
    fitted = record
    for depth in (8, 4, 2, 1, 0):
        accesses = {role: _folded(record[role], root, depth) for role in ("first", "other", "then") if record[role]}
        fitted = record | accesses
        if _size(fitted) <= LARGEST_EVENT:
            return fitted
    shortened: Record = _shortened(fitted)
    return shortened


def _folded(access: Record, root: str, depth: int) -> Record:
    task = access["task"] | {"name": access["task"]["name"][:_LONGEST_TEXT]}
    task["created"] = _fold(task["created"], root)[:depth]
    return access | {"stack": _fold(access["stack"], root)[:depth], "task": task}


def _fold(frames: list[Record], root: str) -> list[Record]:
    """Of each run of library frames, keep the innermost."""
    is_own = [frame["file"].startswith(root) and "-packages" not in frame["file"] for frame in frames]
    return [frame for index, frame in enumerate(frames) if index == 0 or is_own[index] or is_own[index - 1]]


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in list(value.items())[:20]}
    if isinstance(value, str):
        return value[-100:] if value.isascii() else value[-20:]
    return value


def _fit_summary(record: Record) -> Record:
    """Counts matter most, so the lists go first."""
    fitted: Record = record | {"module_count": len(record["modules"])}
    for key in ("modules", "exposed", "skipped", "matched", "last_seen", "counts"):
        while _size(fitted) > LARGEST_EVENT and (items := fitted[key]):
            half = len(items) // 2
            fitted[key] = dict(list(items.items())[:half]) if isinstance(items, dict) else items[:half]
    return fitted
