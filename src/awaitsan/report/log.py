"""Sends records where the application's own logs go."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from inspect import iscoroutinefunction
from json import dumps
from typing import Any

from awaitsan.faults import tell, write_error
from awaitsan.finding import Record
from awaitsan.report.fitting import LONGEST_TEXT, fit_finding, fit_summary


class EventLog:
    def __init__(self, root: str, is_captured: bool) -> None:
        self._is_captured = is_captured  # a parent process reads standard error, and may expect nothing there
        self.is_exiting = False  # the application's handlers may have closed
        self._root = root
        self._has_failed = False
        self._counts: object = None

    def append(self, record: Record) -> None:
        is_finding = record["type"] == "finding"
        if not is_finding:
            if self.is_exiting and record["counts"] == self._counts:
                return
            self._counts = record["counts"]
        name, level = f"awaitsan.{record['type']}", logging.WARNING if is_finding else logging.INFO
        event = fit_finding(record, self._root) if is_finding else fit_summary(record)
        is_logged = False
        try:
            # In an empty context, so that the variables that the application has bound stay out.
            is_logged = any(Context().run(route, level, name, event) for route in (_to_structlog, _to_logging))
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                tell(f"the application's logger raised {type(error).__name__}; records go to standard error")
        if (not is_logged or self.is_exiting) and (is_finding or record["counts"] or not self._is_captured):
            write_error(dumps({"event": name, **event}) + "\n")


def _to_structlog(level: int, name: str, event: Record) -> bool:
    structlog = sys.modules.get("structlog")
    if structlog is None or not structlog.is_configured():
        return False  # its default is standard output, which is the program's
    logger = structlog.get_logger("awaitsan").bind()
    if iscoroutinefunction(logger.warning):
        logger = logger.sync_bl
    inner = getattr(logger, "_logger", None)
    if isinstance(inner, logging.Logger) and not _takes(inner, level):
        return False
    if hasattr(type(logger), "get_effective_level"):
        with suppress(AttributeError):
            if logger.get_effective_level() > level:
                return False
    getattr(logger, logging.getLevelName(level).lower())(name, **event)
    return True


def _to_logging(level: int, name: str, event: Record) -> bool:
    logger = logging.getLogger("awaitsan")
    if not _takes(logger, level):
        return False
    logger.log(level, "%s %s", name, dumps(event))
    return True


def _takes(logger: logging.Logger, level: int) -> bool:
    holder = logger if logger.isEnabledFor(level) else None
    while holder is not None:
        if any(item.level <= level and not isinstance(item, logging.NullHandler) for item in holder.handlers):
            return True
        holder = holder.parent if holder.propagate else None
    return False


def bound_values(keys: Sequence[str]) -> dict[str, Any]:
    variables = sys.modules.get("structlog.contextvars")
    bound = variables.get_contextvars() if variables is not None else {}
    return {key: _plain(bound[key]) for key in keys if key in bound}


def _plain(value: Any) -> object:
    """Never `str(value)` of the application's own classes: that would run their code."""
    if value is None or type(value) in (bool, int, float):
        return value
    if issubclass(type(value), str):
        return str.__getitem__(value, slice(LONGEST_TEXT))
    return str(value) if type(value).__module__ == "uuid" else f"<{type(value).__name__}>"
