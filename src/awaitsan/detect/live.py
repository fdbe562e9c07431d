"""The state that rewritten code tests inline, before it calls any probe."""

import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

next_tick = itertools.count(1).__next__


class _Operands(threading.local):
    """Operands that a probe has seen, on their way back to the expression. They stay for one instruction."""

    def __init__(self) -> None:
        self.stack: list[object] = []


class Live:
    __slots__ = (
        *("on", "since", "listening", "careful", "attentive", "boxes", "alerts", "alerted", "operands", "globals"),
        *("report", "context", "history", "provoker", "tracker"),
    )

    def __init__(self) -> None:
        self.on = False
        self.since = 0  # the tick at which watching last began
        self.listening: Any = False  # a hint: the gate of a statement that cares what plain functions return
        self.attentive = False  # a hint that the running task's next await has to be noted
        self.boxes: dict[int, Any] = {}  # watched containers, by address
        self.alerts: dict[int, dict[Any, None]] = {}  # containers whose reads matter, by address
        self.alerted: dict[Any, None] = {}  # every window that makes reads matter
        self.careful: Any = self.alerted  # `listening or alerted` in one test: it is one of the two
        self.operands = _Operands()
        self.globals = globals  # the program may shadow the built-in
        self.report: Callable[[Any], None] = lambda race: None
        self.context: Callable[[], dict[str, Any]] | None = None
        # The last three are set only in the modes that track the order of actors.
        self.history: Any = None
        self.provoker: Any = None
        self.tracker: Any = None

    def stop_listening(self) -> None:
        self.listening, self.careful = False, self.alerted

    def __reduce__(self) -> str:
        return "live"


class Name:
    """The watch table of one attribute or variable name."""

    __slots__ = ("text", "cells", "alerts", "mutable", "is_deleted", "on_classes")

    def __init__(self, text: str) -> None:
        self.text = text
        self.cells: dict[int, Any] = {}  # by the address of the owner
        self.alerts: dict[int, dict[Any, None]] = {}  # owners on which reads matter
        self.mutable = False  # whether any watched code rebinds it after construction
        self.is_deleted = False  # whether any deletes it
        self.on_classes = False

    def __reduce__(self) -> tuple[Callable[[str], "Name"], tuple[str]]:
        return name_for, (self.text,)


live = Live()
names: dict[str, Name] = {}


def name_for(text: str) -> Name:
    return names.get(text) or names.setdefault(text, Name(text))


def start_watching() -> None:
    if not live.on:
        live.since = next_tick()
        live.on = True


def stop_watching() -> None:
    """Forget every window. One that outlived the pause would have missed rechecks, and be misjudged."""
    live.on = live.attentive = False
    live.stop_listening()
    live.since = next_tick()
    tables = [name.cells for name in list(names.values()) if name.cells]
    for table in [*tables, *(box.cells for box in list(live.boxes.values()))]:
        for cell in list(table.values()):
            with suppress(KeyError, AttributeError, TypeError):  # a probe in another thread was closing it too
                cell.close()
    live.boxes.clear()
    live.alerts.clear()
    live.alerted.clear()
    if live.history is not None:
        live.history.clear()
