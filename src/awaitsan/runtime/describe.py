"""Turns the detector's verdict into a finding."""

import os
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256

from awaitsan import finding as public
from awaitsan import system
from awaitsan.backends import tasks
from awaitsan.backends.positions import line_at
from awaitsan.backends.requests import Request
from awaitsan.faults import DISGUISE, OWN_FOLDER, tell
from awaitsan.finding import Evidence, Finding, Frame, Kind, Store, Suspension, Task
from awaitsan.plan import KEPT
from awaitsan.report.text import printable
from awaitsan.rules.case import CUMULATIVE, Extent, Op, Role, Token
from awaitsan.watching.comprehensions import is_comprehension
from awaitsan.watching.points import Module
from awaitsan.watching.race import Race, links
from awaitsan.watching.records import Access, Actor, Link, Stamp
from awaitsan.watching.sites import Function, Site

_IGNORE = re.compile(r"#.*\bawaitsan:\s*ignore\b(?:\[([^\]]*)\])?")
_LAST_KEY = re.compile(r"\[(?:[^][]|\[[^][]*\])*\]$")
_LOOKUP = re.compile(r"\.(?:get|setdefault)\(\)")
_LONGEST_SOURCE = 200
_OPS = {Op.USE: "read", Op.ADVANCE: "iterate", Op.INSERT: "write", Op.APPEND: "add", Op.REMOVE: "delete"}
_OPS_BY_METHOD = {"add": "add", "splice": "update"}  # even if the member is there, or the slice gets shorter
_ROLES = {Role.READ: "read", Role.STORE: "write", Role.ITERATION: "iterate", Role.BEGINNING: "begin"}
_REFLECTORS = ("getattr", "hasattr", "setattr", "delattr")


def fingerprint(race: Race) -> str:
    """From the kind and two or three statements, by file name, function and text. This must never change."""
    earlier = race.first or race.other
    assert earlier is not None
    statements = [_statement_key(earlier.site), _statement_key(race.then.site)]
    if race.first is None:
        statements.sort()
    if race.origin and race.origin.function not in (earlier.site.function, race.then.site.function):
        statements.append(_statement_key(race.origin))
    return sha256("\n".join([race.kind, *statements]).encode("utf-8", "replace")).hexdigest()[:16]


def _statement_key(site: Site) -> str:
    module = site.function.module
    return f"{system.name_of(module.path)} {site.function.plan.qualname} {module.checksum(site.plan.statement)}"


def own_places(race: Race) -> list[tuple[Module, int]]:
    """The calls through which the function that holds the window reaches its two accesses."""
    first, found = race.first, []
    for access in (first, race.then) if first is not None else ():
        callers = links(access.callers) if access is not None else []
        depth = next((index + 1 for index, link in enumerate(callers) if first and link.frame == first.frame), 0)
        is_holder = access is race.then and first is not None and race.then.frame == first.frame
        found += [] if is_holder or (access is first and first and not first.hops) else callers[:depth]
    return [(link.function.module, _line_of(link)) for link in found if link.function is not None]


def is_ignored(race: Race) -> bool:
    """The comment may also stand on the line that reaches an access through a helper or a property."""
    places = own_places(race)
    sites = [item.site for item in (race.first or race.other, race.then) if item is not None]
    for site in (*sites, *race.changes):
        places += [(site.function.module, line) for line in range(site.plan.statement[0], site.plan.statement[1] + 1)]
    for module, line in dict.fromkeys(places):
        if match := _IGNORE.search(module.line(line)):
            kinds = re.findall(r"[^\s,]+", match[1] or "")
            if match[1] is None or race.kind in kinds:
                return True
            for unknown in sorted(set(kinds) - set(Kind)):
                complaint = f"there is no kind {unknown!r} to ignore. This finding is {race.kind}."
                tell(printable(f"{module.path}:{line}: {complaint}"))
    return False


class FindingBuilder:
    def __init__(self, root: str) -> None:
        self._root = system.real_path(root)
        self._paths_of = lru_cache(maxsize=4096)(self._find_paths)

    def relative_path(self, file: str) -> str:
        return self._paths_of(file)[1]

    def build(self, race: Race) -> Finding:
        first, assignment = race.first, next(iter(race.changes), None)
        return Finding(
            race.kind,
            Evidence.PREDICTED if race.is_predicted else Evidence.OBSERVED,
            fingerprint(race),
            race.state or _state(race),
            first and self._first(first, race.then),
            race.other and self._access(race.other),
            self._access(race.then),
            first and self._suspension(first, race),
            store=race.store,
            harm=race.harm,
            error=race.error or None,
            _cure=race.cure,
            _assigned=None if assignment is None else self._line(assignment.function, assignment.plan.line),
        )

    def _suspension(self, first: Stamp, race: Race) -> Suspension | None:
        link, has_a_window = first.pause.where, race.kind is not Kind.FAILED_USE or race.cure == "wait-again"
        is_in_memory = first.actor.is_task and has_a_window and first.site.plan.text
        if link is not None and link.function is not None:
            function, line = link.function, _line_of(link)
        elif is_in_memory or (race.store is Store.FILE and first.source.function.plan.suspensions):
            function, line = _next_suspension(first)
        else:
            return None
        return self._line(function, line)

    def _line(self, function: Function, line: int) -> Suspension:
        place = self._place(function.module.path, line, function.plan.qualname)
        return Suspension(*place, _source(function.module, line), _column(function.module, line))

    def _first(self, stamp: Stamp, then: Access) -> public.Access:
        location = getattr(stamp, "location", None)
        is_whole = location is not None and location.extent is not Extent.ITEM
        is_of_a_later_write = stamp.role is Role.STORE and stamp.is_claimed
        value = "" if is_whole or is_of_a_later_write or stamp.site.is_membership_test else _shown(stamp.seen)
        task = self._task(stamp.actor, stamp.request, stamp.callers, then.context)
        op = "write" if stamp.site.plan.flags & KEPT else _ROLES[stamp.role]
        return self._at_site(stamp.site, op, stamp.callers, task, value)

    def _access(self, access: Access) -> public.Access:
        op = _OPS.get(access.op, "write" if access.op is Op.REPLACE else access.op.value)
        op = _OPS_BY_METHOD.get(access.site.name, op) if access.op in CUMULATIVE and not access.owner else op
        is_whole = not access.owner and access.key is None
        value = "" if is_whole else _shown({"read": access.before, "write": access.token}.get(op, ()))
        task = self._task(access.actor, access.request, access.callers, access.context)
        return self._at_site(access.site, op, access.callers, task, value)

    def _at_site(self, site: Site, op: str, callers: Link | None, task: Task, value: str) -> public.Access:
        module, line = site.function.module, site.plan.line
        place, source = self._place(module.path, line, site.function.plan.qualname), _source(module, line)
        return public.Access(*place, op, source, self._frames(callers), task, value, _column(module, line))

    def _task(
        self, actor: Actor, request: Request | None, callers: Link | None, context: Mapping[str, object] | None
    ) -> Task:
        real, request = actor.real_task(), request or actor.request
        name = actor.name if real is None else tasks.name_of(real)
        route = str(request) if request is not None and _serves(request, actor, callers) else None
        return Task(actor.number, name, self._frames(actor.created), context or {}, route)

    def _frames(self, stack: Link | None) -> tuple[Frame, ...]:
        frames = []
        for link in links(stack):
            file = link.code.co_filename
            if link.code.co_qualname == "unrolled_run" or (file.startswith(OWN_FOLDER) and file.endswith("launch.py")):
                break
            if not file.startswith((OWN_FOLDER, DISGUISE)):
                name = link.code.co_qualname
                if link.function is not None and is_comprehension(link.code):
                    name = link.function.plan.qualname
                frames.append(Frame(*self._place(file, _line_of(link), name)))
        return tuple(frames)

    def _place(self, file: str, line: int, function: str) -> tuple[str, int, str, str]:
        real, relative = self._paths_of(file)
        return real, line, function, relative

    def _find_paths(self, file: str) -> tuple[str, str]:
        real = file if file.startswith("<") else system.real_path(file)
        return real, self._relative(real)

    def _relative(self, file: str) -> str:
        for marker in ("site-packages", "dist-packages"):
            _, found, inside = file.rpartition(os.sep + marker + os.sep)
            if found:
                return inside.replace(os.sep, "/")
        library = system.STANDARD_LIBRARY
        if file.startswith(prefix := self._root.rstrip(os.sep) + os.sep) and not file.startswith(library):
            return file.removeprefix(prefix).replace(os.sep, "/")
        searched = sorted((system.real_path(entry) for entry in sys.path if isinstance(entry, str)), key=len)
        for folder in (library, *reversed(searched)):
            if file.startswith(prefix := folder.rstrip(os.sep) + os.sep):
                return file.removeprefix(prefix).replace(os.sep, "/")
        return system.name_of(file)


def _serves(request: Request, actor: Actor, callers: Link | None) -> bool:
    """A test that calls an application in its own task goes on after the request has ended."""
    folder = os.sep + request.framework + os.sep
    is_helper = actor.is_worker or (actor.parent is not None and actor.parent.request is request)
    return is_helper or any(folder in link.code.co_filename for link in (*links(callers), *links(actor.created)))


def _next_suspension(first: Stamp) -> tuple[Function, int]:
    """For a write that was noticed only once the task had gone on."""
    holder, point = first.source.function, first.source.point
    start = first.site.plan.line if point is None else point.span[0]
    later = [line for line in holder.plan.suspensions if line >= start]
    return (holder, later[0]) if later else (first.site.function, first.site.plan.line)


def _line_of(link: Link) -> int:
    return line_at(link.code, link.offset) if link.line is None else link.line


def _source(module: Module, line: int) -> str:
    return module.line(line).strip()[:_LONGEST_SOURCE]


def _column(module: Module, line: int) -> int:
    return len(module.line(line)) - len(module.line(line).lstrip()) + 1


def _shown(token: Token) -> str:
    is_shown = token is None or type(token) in (bool, float) or (type(token) is int and abs(token) < 10**15)
    return repr(token) if is_shown else ""


def _state(race: Race) -> str:
    named = race.subject or race.first or race.then
    site, text = named.site, named.site.plan.text
    if site.is_variable:
        return text
    if race.kind is Kind.MUTATED_DURING_ITERATION and race.subject is not None:
        text = _container_in(site)
    if isinstance(named, Stamp):
        owner = "" if named.location.is_item else (race.other and race.other.owner) or race.then.owner
    else:
        owner = named.owner
    if owner and site.name and site.name not in ("get", "pop", "setdefault"):
        by_name = text[text.rindex(".<") + 1 :] if ".<" in text else site.state_name
        is_spelt = site.name.endswith(site.state_name)  # as the source has it, and not mangled
        return f"{owner}.{by_name if site.name in _REFLECTORS or is_spelt else site.name}"
    name = _in_its_class(site, text)
    if not name and text.isidentifier() and race.other is not None:  # a local, for which the writer may have a better
        name = _in_its_class(race.other.site, _LOOKUP.sub("[...]", _container_in(race.other.site)))
    return name or text


def _container_in(write: Site) -> str:
    return _LAST_KEY.sub("", write.plan.text) if write.name in ("", "setdefault") else write.plan.text


def _in_its_class(site: Site, text: str) -> str:
    """`Cart.items` for `self.items`, and nothing for any other owner."""
    receiver = text.partition(".")[0].partition("[")[0]
    classes = [part for part in site.function.plan.qualname.split(".<locals>") if "." in part.lstrip(".")]
    if receiver in ("self", "cls") and classes:
        return f"{classes[-1].split('.')[-2]}{text.removeprefix(receiver)}"
    return ""
