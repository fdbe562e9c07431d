"""Cuts a record down to the size that log stores take."""

from json import dumps
from typing import Any

from awaitsan.finding import Record

LARGEST_EVENT = 7000  # with room under 8 KB for what the application's processors add
LONGEST_TEXT = 200


def _size(record: Record) -> int:
    return len(dumps(record))


def fit_finding(record: Record, root: str) -> Record:
    fitted = record
    for depth in (8, 4, 2, 1, 0):
        accesses = {role: _folded(record[role], root, depth) for role in ("first", "other", "then") if record[role]}
        fitted = record | accesses
        if _size(fitted) <= LARGEST_EVENT:
            return fitted
    shortened: Record = _shortened(fitted)
    return shortened


def _folded(access: Record, root: str, depth: int) -> Record:
    task = access["task"] | {"name": access["task"]["name"][:LONGEST_TEXT]}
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


def fit_summary(record: Record) -> Record:
    """Counts matter most, so the lists go first."""
    fitted: Record = record | {"module_count": len(record["modules"])}
    fitted.pop("coverage", None)
    for key in ("modules", "exposed", "skipped", "matched", "last_seen", "counts"):
        while _size(fitted) > LARGEST_EVENT and (items := fitted[key]):
            half = len(items) // 2
            fitted[key] = dict(list(items.items())[:half]) if isinstance(items, dict) else items[:half]
    return fitted
