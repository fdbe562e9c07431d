"""Turns the detector's verdict into a finding."""

import hashlib
import linecache
import os
import re
import sys
from functools import lru_cache
from types import CodeType
from typing import Any

from awaitsan.analysis import flags
from awaitsan.backends.actors import Actor
from awaitsan.backends.positions import line_at
from awaitsan.backends.stacks import Stack
from awaitsan.detect.events import Event, Op, Race
from awaitsan.detect.sites import Site
from awaitsan.detect.table import ITERATION, SHAPE, STORE, WHOLE, Box, Window
from awaitsan.detect.values import Token
from awaitsan.faults import tell
from awaitsan.report.model import Access, Evidence, Finding, Frame, Kind, Suspension, Task
from awaitsan.report.text import printable

_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LOOP_ENTRIES = ("Handle._run", "BaseEventLoop._run_once", "unrolled_run")
_IGNORE = re.compile(r"#.*\bawaitsan:\s*ignore\b(?:\[([^\]]*)\])?")
_LONGEST_SOURCE = 200
_OPS = {Op.USE: "read", Op.ADVANCE: "iterate", Op.INSERT: "write", Op.APPEND: "add", Op.REMOVE: "delete"}


def fingerprint(race: Race) -> str:
    """From the kind and two statements, by file name, function and text. This must never change."""
    earlier = race.first or race.other
    assert earlier is not None
    statements = [_statement_key(earlier.site), _statement_key(race.then.site)]
    if race.first is None:
        statements.sort()
    return hashlib.sha256("\n".join([race.kind, *statements]).encode("utf-8", "replace")).hexdigest()[:16]


def _statement_key(site: Site) -> str:
    return f"{os.path.basename(site.function.file)} {site.function.qualname} {site.statement[2]}"


def is_ignored(race: Race) -> bool:
    """The comment may also stand on the line that reaches an access through a helper or a property."""
    lines = [_lines_of(item.site) for item in (race.first or race.other, race.then) if item is not None]
    calls = [*race.then.stack[1 : race.then_depth + 1]]
    if race.first is not None and not race.first.trail_is_whole:
        calls += race.first.trail
    places = [(code.co_filename, line_at(code, offset)) for code, offset in calls]
    for file, line in dict.fromkeys([*places, *(place for statement in lines for place in statement)]):
        if match := _IGNORE.search(linecache.getline(file, line)):
            kinds = re.findall(r"[^\s,]+", match[1] or "")
            if match[1] is None or race.kind in kinds:
                return True
            for unknown in sorted(set(kinds) - set(Kind)):
                tell(printable(f"{file}:{line}: there is no kind {unknown!r} to ignore. This finding is {race.kind}."))
    return False


def _lines_of(site: Site) -> list[tuple[str, int]]:
    first, last, _ = site.statement
    return [(site.function.file, line) for line in range(first, last + 1)]


class FindingBuilder:
    def __init__(self, root: str) -> None:
        self._root = os.path.realpath(root)
        self._paths_of = lru_cache(maxsize=1024)(self._find_paths)

    def build(self, race: Race) -> Finding:
        window = race.first
        then = self._event(race.then)
        suspended = None
        if window is not None:
            function, line = window.suspended or (window.site.function, window.site.line)
            suspended = Suspension(*self._place(function.file, line, function.qualname), _source(function.file, line))
        return Finding(
            Kind(race.kind),
            Evidence.PREDICTED if race.is_predicted else Evidence.OBSERVED,
            fingerprint(race),
            _state(race),
            self._window(window, race) if window else None,
            self._event(race.other) if race.other else None,
            then,
            suspended,
        )

    def _window(self, window: Window, race: Race) -> Access:
        op = {STORE: "write", ITERATION: "iterate"}.get(window.role, "read")
        is_whole = window.cell.key is SHAPE or window.cell.key is WHOLE
        task = self._task(window.actor, race.then.context)
        return self._access(window.site, op, race.first_stack, task, "" if is_whole else _shown(window.seen))

    def _event(self, event: Event) -> Access:
        op = _OPS.get(event.op, "write" if event.op is Op.REPLACE else event.op.value)
        is_whole = event.key is SHAPE or event.key is WHOLE
        value = "" if is_whole else _shown({"read": event.before, "write": event.token}.get(op, ()))
        callers = event.stack
        while len(callers) > 1 and callers[0][0].co_name.startswith("<") and callers[0][0].co_name != "<lambda>":
            callers = callers[1:]  # a comprehension's frame
        return self._access(event.site, op, callers[1:], self._task(event.actor, event.context), value)

    def _access(self, site: Site, op: str, callers: Stack, task: Task, value: str) -> Access:
        file = site.function.file
        place = self._place(file, site.line, site.function.qualname)
        return Access(*place, op, _source(file, site.line), self._frames(callers), task, value)

    def _task(self, actor: Actor, context: dict[str, Any] | None) -> Task:
        return Task(actor.number, actor.current_name(), self._frames(actor.created), context or {})

    def _frames(self, stack: Stack) -> tuple[Frame, ...]:
        frames = []
        for code, offset in stack:
            if code.co_qualname in _LOOP_ENTRIES or _is_launcher(code):
                break
            if not code.co_filename.startswith(_OWN_FOLDER):
                frames.append(Frame(*self._place(code.co_filename, line_at(code, offset), code.co_qualname)))
        return tuple(frames)

    def _place(self, file: str, line: int, function: str) -> tuple[str, int, str, str]:
        real, relative = self._paths_of(file)
        return real, line, function, relative

    def _find_paths(self, file: str) -> tuple[str, str]:
        real = file if file.startswith("<") else os.path.realpath(file)
        return real, self._relative(real)

    def _relative(self, file: str) -> str:
        for marker in ("site-packages", "dist-packages"):
            _, found, inside = file.rpartition(os.sep + marker + os.sep)
            if found:
                return inside.replace(os.sep, "/")
        searched = sorted((os.path.realpath(entry) for entry in sys.path if isinstance(entry, str)), key=len)
        for folder in (os.path.dirname(os.path.realpath(os.__file__)), self._root, *reversed(searched)):
            if file.startswith(prefix := folder.rstrip(os.sep) + os.sep):
                return file.removeprefix(prefix).replace(os.sep, "/")
        return os.path.basename(file)


def _is_launcher(code: CodeType) -> bool:
    return code.co_filename.startswith(_OWN_FOLDER) and code.co_filename.endswith("launch.py")


def _source(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()[:_LONGEST_SOURCE]


def _shown(token: Token) -> str:
    is_shown = token is None or type(token) in (bool, float) or (type(token) is int and abs(token) < 10**15)
    return repr(token) if is_shown else ""


def _state(race: Race) -> str:
    window, then = race.first, race.then
    site = window.site if window is not None else then.site
    if site.flags & (flags.GLOBAL | flags.CELL):
        return site.text
    is_item = isinstance(window.cell.home, Box) if window is not None else not then.owner
    owner = (race.other.owner if race.other else "") or then.owner
    if owner and not is_item:
        return f"{owner}.{site.label}"
    receiver, dot, rest = site.text.partition(".")
    classes = [part for part in site.function.qualname.split(".<locals>") if "." in part.lstrip(".")]
    if dot and receiver in ("self", "cls") and classes:
        return f"{classes[-1].split('.')[-2]}.{rest}"
    return site.text
