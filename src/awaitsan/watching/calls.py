"""Knows the calls that are under way, and takes stacks from them.

The callers of a running coroutine stand still. So they are walked once, and every stack below shares the result.
"""

import asyncio
from _thread import get_ident
from types import CodeType, FrameType
from typing import Final, final

from awaitsan.backends import tasks
from awaitsan.watching.actors import Roster
from awaitsan.watching.comprehensions import is_written_in, whole_of
from awaitsan.watching.native import (
    Table,
    address_of,
    caller_of,
    code_in,
    flags_of,
    is_tracked,
    offset_in,
    program_frame,
)
from awaitsan.watching.records import Access, Actor, Call, Link, Stamp
from awaitsan.watching.shelves import take_all
from awaitsan.watching.sites import Function, Site, Source, function_in

_ASYNC: Final = 0x280  # CO_COROUTINE and CO_ASYNC_GENERATOR
_GENERATOR: Final = 0x20
_LOOP_ENTRY = asyncio.Handle._run.__code__
_MOST_PLAIN_FRAMES: Final = 16  # in a row, where only a report needs them
_MOST_FRAMES: Final = 100  # that one walk visits
_MOST_UNWATCHED_BETWEEN: Final = 3  # decorators, contextlib, wait_for
_MOST_UNSHARED: Final = 4  # plain frames in a row. With fewer, to compare two stacks costs more than it saves
_FEWEST_BETWEEN_SEARCHES: Final = 4096
_BETWEEN_SEARCHES_FOR_EACH: Final = 16  # call that is under way


@final
class Calls:
    roster: Roster
    _running: Table[Call]  # by the address of the frame
    _room: int  # how many more may begin before the abandoned ones are looked for
    _latest_deep: Link | None  # the stack that the next deep one may share its outer part with

    def __init__(self, roster: Roster) -> None:
        self.roster, self._latest_deep = roster, None
        self._running, self._room = Table(), _FEWEST_BETWEEN_SEARCHES

    def enter(self, function: Function, actor: Actor) -> None:
        call: Call
        if function.can_suspend:
            self._room -= 1
            if self._room < 0:
                self.drop_abandoned()
            frame = program_frame()
            # A tracer's stack may have given it a record already, and must not give it another meanwhile.
            actor.left, actor.left_frame = function, address_of(frame)
            self.leave(frame)
            call = self._add(function, frame, actor, self.roster.next_tick())
            outer: Call | None = actor.call
            if outer is not None:
                outer.inner = call
                if function.is_generator:
                    call.host = outer.host if outer.function.is_generator else outer
            call.outer, actor.call, call.is_in_chain = outer, call, True
            actor.generators += function.is_generator
        elif actor.plain_calls is not None:
            for call in actor.plain_calls:
                if call.address == address_of(program_frame()):  # an earlier call, which has ended
                    self.empty(call)

    def _add(self, function: Function, frame: FrameType, actor: Actor, began: int) -> Call:
        call = Call(function, frame, actor, began)
        self._running.put(call.address, call)
        function.calls_known += 1
        return call

    def running_in(self, frame: FrameType) -> Call | None:
        return self._running.get(address_of(frame))

    def is_running(self, function: Function, frame: int) -> bool:
        """Known only of a function that can suspend."""
        call: Call | None = self._running.get(frame)
        return call is not None and call.function is function

    def leave(self, frame: FrameType) -> None:
        """Takes the call out of its actor's chain. A generator need not be the innermost, nor end in its own task."""
        call: Call | None = self._running.get(address_of(frame))
        if call is not None and call.actor is not None:
            self._running.remove(call.address, call)
            call.function.calls_known -= 1
            actor = call.actor
            call.frame = call.actor = call.link = call.host = None
            inner: Call | None = call.inner
            outer: Call | None = call.outer
            if actor.call is call:
                actor.call = outer
            elif inner is not None:
                inner.outer, call.inner = outer, None
            elif outer is None:
                return  # it was never in the chain
            if outer is not None:
                outer.inner = inner
            if call.is_in_chain and call.began > actor.calls_since:
                actor.generators -= call.function.is_generator

    def drop_abandoned(self) -> None:
        """A generator can be freed with no end to its call. Its frame then takes its locals, and shows that."""
        call: Call
        self._room = _FEWEST_BETWEEN_SEARCHES
        for call in self._running.entries():
            if is_tracked(call.frame):
                self._drop(call)
            else:
                self._room += _BETWEEN_SEARCHES_FOR_EACH

    def drop_generators_of_ended_tasks(self) -> None:
        """Once their loop has closed, nothing ends those that are left."""
        call: Call
        for call in self._running.entries():
            actor: Actor | None = call.actor
            if call.function.is_generator and call.function.is_async and actor is not None and actor.is_task:
                if actor.thread == get_ident() and tasks.has_finished(actor.real_task()):
                    self._drop(call)

    def drop_all(self) -> None:
        call: Call
        for call in self._running.entries():
            self._drop(call)

    def _drop(self, call: Call) -> None:
        frame = call.frame
        if frame is not None:
            self.leave(frame)
            self.empty(call)

    def known(self, frame: FrameType, actor: Actor) -> Call | None:
        plain: Call
        call: Call | None = actor.call
        if call is not None and call.frame is frame:
            return call
        if actor.plain_calls is not None:
            for plain in actor.plain_calls:
                if plain.address == address_of(frame):
                    return plain
        return self._running.get(address_of(frame))

    def of_frame(self, frame: FrameType, function: Function, actor: Actor) -> Call:
        """For a function that can suspend. It has no record yet if it began before watching did."""
        call = self.known(frame, actor)
        if call is None or call.frame is not frame:
            return self._add(function, frame, actor, self.roster.epoch)
        return call

    def of_plain_frame(self, stamp: Stamp, frame: int, function: Function) -> Call:
        """A worker's call. Nothing says when one ends, so those that have left the stack are closed here."""
        call: Call
        found: Call | None = None
        kept: list[Call] = []
        for call in stamp.actor.plain_calls or ():
            if call.address == frame and call.function is function:
                found = call
            elif call.address != frame and _is_among(call, stamp.callers):
                kept.append(call)
            else:
                self.empty(call)
        if found is None:
            found = Call(function, program_frame(), stamp.actor, self.roster.next_tick())
            found.address, found.actor = frame, None
        stamp.actor.plain_calls = [*kept, found]
        return found

    def empty(self, call: Call) -> None:
        stamp: Stamp
        stamps = take_all(call)
        if stamps is not None:
            for stamp in stamps:
                if stamp.call is call:
                    stamp.release()

    def frame_of(self, site: Site) -> FrameType:
        """The frame of the site's function, for a probe that may be running in a comprehension's."""
        frame = program_frame()
        if site.is_nested:
            outer: FrameType | None = frame
            for _ in range(_MOST_PLAIN_FRAMES):
                if outer is None:
                    break
                if function_in(outer.f_code) is site.function:
                    return outer
                outer = outer.f_back
        return frame

    def note_stack(self, access: Access) -> None:
        if not access.has_stack:
            access.has_stack = True
            function, frame = access.site.function, self.frame_of(access.site)
            access.frame = address_of(frame)
            if function.can_suspend and function_in(code_in(frame)) is function:
                access.call = call = self.of_frame(frame, function, access.actor)
                access.callers = self.callers_of_call(call, frame, access.actor)
            else:
                access.call = access.actor.innermost_call()
                access.callers = self.stack_from(caller_of(frame), False, access.actor)

    def callers_of_call(self, call: Call, frame: FrameType, actor: Actor) -> Link | None:
        return self._callers_within(call, frame, actor, _MOST_FRAMES)

    def stack_from(self, frame: FrameType | None, in_task: bool, actor: Actor) -> Link | None:
        """The frames from this one up to the root of its task. What lies beyond is the event loop."""
        return self._walk(frame, in_task, actor, _MOST_FRAMES)

    def _callers_within(self, call: Call, frame: FrameType, actor: Actor, most: int) -> Link | None:
        if not call.has_callers:
            call.callers = self._walk(caller_of(frame), call.function.is_async, actor, most)
            # Whoever likes may resume a generator. And a call that a walk meets late must not keep a short stack.
            call.has_callers = not call.function.is_generator and 2 * most >= _MOST_FRAMES
        return call.callers

    def _walk(self, frame: FrameType | None, in_task: bool, actor: Actor, most: int) -> Link | None:
        first: Link | None = None
        last: Link | None = None
        plain: int = 0
        is_deep: bool = False
        while frame is not None and most > 0 and (plain < _MOST_PLAIN_FRAMES or actor.is_task or actor.is_worker):
            code = code_in(frame)
            offset: int = offset_in(frame)
            function = function_in(code)
            if function is None:
                whole = whole_of(frame)
                if whole is not frame and (function := function_in(code_in(whole))) is not None:
                    frame = whole
            flags: int = flags_of(code_in(frame))
            if flags & _ASYNC:
                in_task, plain = True, 0
            elif code is _LOOP_ENTRY or (in_task and not flags & _GENERATOR):
                break
            else:
                plain += 1
                is_deep = is_deep or plain > _MOST_UNSHARED
            most -= 1
            call: Call | None = None
            if function is not None and function.can_suspend:
                call = self._of_caller(frame, function, code, offset, actor)
            if call is not None:
                link = self._link_to(call, frame, code, offset, most, actor)
            else:
                link = Link(code, offset, address_of(frame), function)
            if last is None:
                first = link
            else:
                last.outer = link
            last = link
            if link.call is not None:
                break
            frame = caller_of(frame)
        if is_deep:
            first = self._latest_deep = _joined(first, self._latest_deep)
        return first

    def _of_caller(
        self, frame: FrameType, function: Function, code: CodeType, offset: int, actor: Actor
    ) -> Call | None:
        """A finalizer, a signal handler or a tracer can run before its first probe, or after its last.

        Nothing would drop a record that was made then, and it would keep the call's locals alive.
        """
        call = self.known(frame, actor)
        if call is not None and call.frame is frame:
            return call
        if actor.left is function and actor.left_frame == address_of(frame):
            return None
        if function.source_at(code, offset) is None:
            return None
        return self._add(function, frame, actor, self.roster.epoch)

    def _link_to(self, call: Call, frame: FrameType, code: CodeType, offset: int, most: int, actor: Actor) -> Link:
        link: Link | None = call.link
        if link is None or link.offset != offset or link.code is not code or not call.has_callers:
            link = call.link = Link(code, offset, call.address, call.function)
            link.call, link.outer = call, self._callers_within(call, frame, actor, most)
        return link

    def may_use_result(self, actor: Actor) -> bool:
        """False if the coroutine above a plain function is sure to have no later use for what that returns."""
        call = actor.call
        frame = None if call is None else call.frame
        if call is None or frame is None or actor.generators:
            return True
        offset: int = offset_in(frame)
        if offset != call.offset:
            call.may_use_result, call.offset = call.function.may_use_result_at(code_in(frame), offset), offset
        return call.may_use_result

    def receiver_of(self, callee: Function, link: Link | None) -> Link | None:
        """The watched call that gets the result of a function with these callers."""
        skipped: int = 0
        while link is not None and link.function is None and skipped < _MOST_UNWATCHED_BETWEEN - 1:
            link, skipped = link.outer, skipped + 1
        if link is None or link.function is None or link.source is None:
            return None
        return None if callee.is_async and not link.function.is_async else link

    def reached_by(self, access: Access) -> dict[Source, int]:
        """Each source that the value of a read reaches by being returned, with its frame."""
        source = access.site.source
        reached = {source: access.frame}
        link = access.callers
        while source.is_returned:
            link = self.receiver_of(source.function, link)
            if link is None or link.source is None:
                break
            source = link.source
            reached[source] = link.frame
            link = link.outer
        return reached

    def last_reached_by(self, access: Access) -> Source:
        source = access.site.source
        link: Link | None = self.receiver_of(source.function, access.callers) if source.is_returned else None
        while link is not None and link.source is not None:
            source = link.source
            link = self.receiver_of(source.function, link.outer) if source.is_returned else None
        return source

    def suspended_stack(self, actor: Actor) -> Link | None:
        """Of a task that is not running, from its innermost watched call outwards."""
        stack: Link | None = None
        innermost: Link | None = None
        for frame in tasks.suspended_frames(tasks.coroutine_of(actor.real_task())):
            function = function_in(code_in(frame))
            if stack is not None and stack is innermost and is_written_in(code_in(frame), stack.code):
                link = Link(code_in(frame), offset_in(frame), stack.frame, stack.function)
                link.call, link.outer = stack.call, stack.outer
                stack = innermost = link
                continue
            link = Link(code_in(frame), offset_in(frame), address_of(frame), function)
            link.outer, stack = stack, link
            if function is not None:
                innermost = link
                if function.can_suspend:
                    link.call = call = self.of_frame(frame, function, actor)
                    if not call.has_callers:
                        call.callers, call.has_callers = link.outer, not function.is_generator
        return innermost or stack

    def position_of(self, call: Call | None) -> Link | None:
        """Where a call stands now, or else the nearest of its callers that is still under way."""
        while call is not None and call.frame is None:
            link = call.callers
            while link is not None and link.call is None:
                link = link.outer
            call = None if link is None else link.call
        frame = None if call is None else call.frame
        if call is None or frame is None:
            return None
        return Link(code_in(frame), offset_in(frame), call.address, call.function)


def _joined(stack: Link | None, earlier: Link | None) -> Link | None:
    """The new stack, with the earlier one's links where both end alike. Or a parser would keep one for each node."""
    link: Link | None = stack
    inner: Link | None = None
    excess: int = _own_links(stack) - _own_links(earlier)
    while excess > 0 and link is not None:
        inner, link, excess = link, link.outer, excess - 1
    while excess < 0 and earlier is not None:
        earlier, excess = earlier.outer, excess + 1
    shared: Link | None = earlier
    while link is not None and earlier is not None and link.call is None:
        if link.frame != earlier.frame or link.offset != earlier.offset or link.code is not earlier.code:
            inner, shared = link, earlier.outer
        link, earlier = link.outer, earlier.outer
    if link is not earlier:
        return stack
    if inner is None:
        return shared
    inner.outer = shared
    return stack


def _own_links(link: Link | None) -> int:
    """Up to the first that a call keeps, which stacks share anyway."""
    count: int = 0
    while link is not None and link.call is None:
        link, count = link.outer, count + 1
    return count


def _is_among(call: Call, link: Link | None) -> bool:
    while link is not None and (link.frame != call.address or link.function is not call.function):
        link = link.outer
    return link is not None
