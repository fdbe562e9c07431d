"""Finds the watched code on whose behalf a client works, across greenlets, helper tasks and threads."""

import re
import sys
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FrameType

from awaitsan.backends.positions import line_at
from awaitsan.plan import SitePlan, Sources
from awaitsan.rules.case import UNKNOWN, Op, Role, Token
from awaitsan.watching.comprehensions import whole_of
from awaitsan.watching.influence import SPAWN, Influence, Influences, influences_above, influences_on
from awaitsan.watching.race import links
from awaitsan.watching.records import Access, Actor, Call, Link, Stamp, first_watched
from awaitsan.watching.sites import Function, Site, Source, function_in
from awaitsan.watching.stamps import Watch

_MOST_FRAMES = 100
_ASYNC = CO_COROUTINE | CO_ASYNC_GENERATOR
_WORD = re.compile(r"\w+")


class Place:
    """Where an actor stands, in watched code."""

    __slots__ = ("actor", "access", "source", "_stack", "_outer", "_influences")

    def __init__(self, access: Access, stack: Link, outer: Link | None) -> None:
        assert stack.source is not None
        self.actor, self.access, self.source = access.actor, access, stack.source
        self._stack, self._outer = stack, outer  # the second is that of the task that waits for this one
        self._influences: Influences | None = None

    @property
    def stack(self) -> list[Link]:
        return [*links(self._stack), *links(self._outer)]

    def reached(self) -> list[tuple[Source, Link]]:
        """Each source that the result of this call reaches by being returned."""
        found: list[tuple[Source, Link]] = []
        for link in self.stack:
            if link.source is not None:
                places = found[-1][0].places if found and found[-1][1].outer is link else None
                source = link.source if places is None else link.source.part_at(places)
                found.append((source, link))
                if not source.is_returned:
                    break
        return found

    def is_result_tested(self) -> bool:
        return any(source.is_branched for source, _ in self.reached())

    @property
    def has_arguments(self) -> bool:
        point = self.source.point
        return point is not None and bool(point.arguments or point.keywords)

    @property
    def influences(self) -> Influences:
        if self._influences is None:
            point = self.source.point
            assert point is not None
            self._influences = self._influences_of(point.given if self.has_arguments else point.receiver or 0)
        return self._influences

    def influences_on(self, assignment: Access, ignored: Sources = 0) -> Influences:
        """For one that its task made, or a job that the task is still waiting for."""
        waiter = self._outer if assignment.actor.is_current_job() else assignment.actor.waiter
        return influences_on(assignment, waiter, ignored)

    def follow_result(self) -> None:
        """What is written is what this call, and each call that uses its result, is given: as with `open`."""
        data, bit = 0, self.source.bit
        for point in self.source.function.plan.points:
            if bit & (point.bit | point.given | (point.receiver or 0)):
                data |= point.given
        self._influences = self._influences_of(data)

    def take_influences_from(self, earlier: "Place") -> None:
        self._influences = earlier.influences

    def _influences_of(self, data: Sources) -> Influences:
        assert self.source.point is not None
        inner = Influence(self.source.function, data, self.source.point.guards, 0, 0)
        return influences_above(self._stack.frame, inner, [*links(self._stack.outer), SPAWN, *links(self._outer)])

    def as_first(self) -> Stamp:
        access = self.access
        stamp = Stamp(access.site, access.actor, Role.READ, access.callers, access.tick)
        stamp.request, stamp.frame, stamp.step, stamp.era = access.request, access.frame, access.step, access.era
        return stamp

    def as_access(self, op: Op, token: Token = UNKNOWN) -> Access:
        given = self.access
        access = Access(given.site, given.actor, op, UNKNOWN, token, given.tick)
        access.callers, access.frame, access.request, access.context = (
            given.callers,
            given.frame,
            given.request,
            given.context,
        )
        return access

    def is_inside(self, call: Call | None) -> bool:
        return call is None or any(link.call is call for link in self.stack)

    def handles(self, errors: frozenset[str], holder: Link, at_any_depth: bool) -> bool:
        """Whether a handler stands between this call and the one that made the check, that one included.

        With `at_any_depth`, one further out counts too, if it names the error.
        """
        caught = errors | {"*"}
        if caught & _named_by_managers(self.actor.call, holder.call):
            return True
        for link in self.stack:
            line = line_at(link.code, link.offset)
            if link.function is not None and caught & link.function.plan.errors_named_at(line):
                return True
            if link.frame == holder.frame:
                if not at_any_depth:
                    break
                caught = errors
        return False


class Places:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._sites: dict[Source, Site] = {}

    def here(self, frame: FrameType | None) -> Place | None:
        calls, family, actor = self._watch.calls, self._watch.family, self._watch.roster.running()
        stack, outer, is_in_job = self._watched_from(frame, actor), None, actor.is_worker
        if stack is None and (greenlets := sys.modules.get("greenlet")) and (parent := greenlets.getcurrent().parent):
            stack = self._watched_from(parent.gr_frame, actor)
        if (served := (stack and actor.submitter) or actor.parent) is not None:
            if actor.is_task and stack is not None:
                outer = family.waiter_of(actor)
            elif served.is_task:  # a job, or a library's helper task
                actor = served
                outer = calls.suspended_stack(actor)
                if outer is None and (call := actor.innermost_call()):  # a job can begin before its task is suspended
                    outer = calls.stack_from(call.frame, True, actor)
                if stack is not None and first_watched(outer) is None:  # as in `gather(to_thread(...))`
                    outer = family.waiter_of(actor) or outer
                stack, outer = (outer, None) if stack is None else (stack, outer)
        if stack is None or stack.source is None:
            return None
        access = self._watch.access(self._site_of(stack, stack.source), actor, Op.READ, UNKNOWN, UNKNOWN)
        access.has_stack, access.frame = True, stack.frame
        access.callers = _continued(stack.outer, outer) if is_in_job and outer is not None else stack.outer
        self._watch.describe(access)
        return Place(access, stack, outer)

    def _watched_from(self, frame: FrameType | None, actor: Actor) -> Link | None:
        in_task = False
        for _ in range(_MOST_FRAMES):
            if frame is None:
                break
            code = frame.f_code
            if code.co_flags & _ASYNC:
                in_task = True
            elif in_task and not code.co_flags & CO_GENERATOR:
                break  # the event loop
            if function_in(whole_of(frame).f_code) is not None:
                return self._watch.calls.stack_from(frame, in_task, actor)
            frame = frame.f_back
        return None

    def _site_of(self, link: Link, source: Source) -> Site:
        if source not in self._sites:
            self._sites[source] = site_of_call(link)
        return self._sites[source]


def site_of_call(link: Link) -> Site:
    source, line = link.source, line_at(link.code, link.offset)
    assert source is not None and source.point is not None
    site = Site(source.function, -1)
    site.follow(SitePlan("", "", line, line, 0, source.bit, 0, 0, 0, source.point.statement))
    return site


def _named_by_managers(call: Call | None, holder: Call | None) -> set[str]:
    """Around the `yield` of each generator that has begun since the holder did, and is still open."""
    named: set[str] = set()
    while call is not None and holder is not None and call.began > holder.began:
        if call.function.is_generator and call.frame is not None:
            named |= call.function.plan.errors_ended_at(call.frame.f_lineno or 0)
        call = call.outer
    return named


def _continued(job: Link | None, task: Link) -> Link:
    """The watched frames of a job, and then those of the task that waits for it."""
    for link in reversed(links(job)):
        if link.function is not None:
            outer, task = task, Link(link.code, link.offset, link.frame, link.function)
            task.outer = outer
    return task


def words_in(function: Function, sources: Sources) -> set[str]:
    """The attributes and constant keys that these reads name."""
    texts = [site.text for site in function.plan.sites if site.bit & sources]
    return {word.lower() for text in texts for word in _WORD.findall(text)[1:]}


def changes_a_parameter(function: Function, among: Sources) -> bool:
    names = {name.lstrip("*^") for index, name in enumerate(function.plan.parameters) if among >> 2 * index & 3}
    return any(names.intersection(_WORD.findall(site.text)[:1]) for site in function.plan.sites if not site.bit)
