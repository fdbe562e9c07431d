"""Follows values between the calls on a task's stack.

Calls carry no probes. When a window needs to travel, the stack says where each caller stands, and the analysis says
what that caller passed, and what it does with the result.
"""

from collections.abc import Iterable
from sys import _getframe
from types import FrameType, MethodType
from typing import NamedTuple

from awaitsan.analysis.facts import Point
from awaitsan.backends.actors import Actor, current
from awaitsan.backends.stacks import ASYNC, Stack, suspended_frames
from awaitsan.detect.gates import Gate
from awaitsan.detect.live import live
from awaitsan.detect.patience import note_act, note_owner
from awaitsan.detect.sites import NO_PROBE, Function, Site, function_in, function_of
from awaitsan.detect.table import Mark, Window
from awaitsan.faults import fault

_MOST_UNWATCHED_BETWEEN = 3  # decorators, contextlib, wait_for
_MOST_HOPS = 12
_MOST_FOR_ONE_CALL = 16


class Holder(NamedTuple):
    frame: FrameType
    function: Function
    bit: int
    trail: Stack
    task: Actor | None  # if it is not the running one


def own_frame(site: Site, frame: FrameType) -> FrameType:
    """The frame of the site's function, for a probe that may be running in a comprehension's."""
    found: FrameType | None = frame
    for _ in range(_MOST_HOPS):
        if found is None or function_of(found) is site.function:
            break
        found = found.f_back
    return found or frame


def caller_of(frame: FrameType) -> tuple[FrameType, Function, Point] | None:
    """The watched call that will get this frame's result."""
    is_async = frame.f_code.co_flags & ASYNC
    caller = frame.f_back
    for _ in range(_MOST_UNWATCHED_BETWEEN):
        if caller is None or (is_async and not caller.f_code.co_flags & ASYNC):
            return None
        function = function_in(caller.f_code)
        if function is not None:
            point = function.point_at(caller)
            return None if point is None else (caller, function, point)
        caller = caller.f_back
    return None


def _awaiter_of(frame: FrameType) -> tuple[FrameType, Function, Point, Actor] | None:
    """For the root of a child task, the parent's call that is waiting for it, as in `gather` or `wait_for`."""
    if not frame.f_code.co_flags & ASYNC or (frame.f_back is not None and frame.f_back.f_code.co_flags & ASYNC):
        return None
    actor = current()
    parent = actor.parent
    if parent is None or actor.born_in + 1 != parent.era or not actor.is_awaited_by(parent):
        return None
    for waiting in reversed(list(suspended_frames(parent.coroutine()))):
        if (function := function_of(waiting)) is not None:
            point = function.point_at(waiting)
            return None if point is None or point.header else (waiting, function, point, parent)
    return None


def find_holder(frame: FrameType, function: Function, bit: int, is_returning: bool = False) -> Holder | None:
    """The call in which a value read here can still matter after an await, if there is one."""
    trail: Stack = ()
    task = None
    while is_returning or not bit & (function.wanted | function.carried):
        if not bit & function.returned or len(trail) >= _MOST_HOPS or task is not None:
            return None
        if found := caller_of(frame):
            frame, function, point = found
        elif awaiter := _awaiter_of(frame):
            frame, function, point, task = awaiter
        else:
            return None
        bit, is_returning = point.bit, False
        trail += ((frame.f_code, frame.f_lasti),)
    if trail and (gate := function.gate_of(bit)) is not None and not gate.awake:
        live.stop_listening()
        return None
    return Holder(frame, function, bit, trail, task)


def hand_over(window: Window, holder: Holder, is_own_object: bool = True) -> None:
    window.frame, window.function, window.bit = id(holder.frame), holder.function, holder.bit
    window.trail += holder.trail
    if holder.task is not None:
        window.move_to(holder.task)
    hold(window, is_own_object)


def hold(window: Window, is_own_object: bool = True) -> None:
    """Hand the window to the call that it names, which closes it on the way out."""
    function, bit = window.function, window.bit
    if is_own_object and (window.trail or not window.site.is_pinned):
        _learn_from(window)
    if bit & function.carried and not window.is_kept:
        window.keep()
    if not bit & function.wanted:
        return
    if bit & function.repeated and (gate := function.gate_of(bit)) is not None:
        gate.frames[window.frame] = None
    slots = function.frames.get(window.frame)
    if slots is None:
        enter(function, window.frame, bit, window)
    elif (held := slots.get(bit)) is None:
        slots[bit] = [window]
    else:
        for earlier in held:
            if earlier.site is window.site and earlier.cell is window.cell:
                held.remove(earlier)
                earlier.release()
                break
        if len(held) >= _MOST_FOR_ONE_CALL:
            held.pop(0).release()
        held.append(window)


def enter(function: Function, frame: int, bit: int, window: Window) -> None:
    """The call's first window."""
    function.frames[frame] = {bit: [window]}
    function.leave = MethodType(_leave, function)


def _leave(function: Function) -> None:
    """The probe on a call's way out. It is swapped in only while some call of the function holds windows."""
    try:
        frame = _getframe(1)
        slots = function.frames.pop(id(frame), None)
        if slots is None:
            return
        if not function.frames:
            probe, function.leave = function.leave, NO_PROBE
            if function.frames:  # another thread has just entered
                function.leave = probe
        for bit, windows in slots.items():
            if bit & function.repeated and (gate := function.gate_of(bit)) is not None:
                gate.frames.pop(id(frame), None)
            is_returned = bit & function.returned and not windows[0].claimed
            holder = find_holder(frame, function, bit, is_returning=True) if is_returned else None
            for window in windows:
                if holder is not None and window.is_open and not window.dropped and not window.claimed:
                    hand_over(window, holder)
                else:
                    window.release()
    except Exception as error:
        fault(error)


def _learn_from(window: Window) -> None:
    has_act = window.bit & window.function.points.paired_below.get(window.site.state_name, 0)
    for site in window.interests():
        if not site.is_pinned:
            if has_act or not isinstance(site, Gate) or not site.has_act:
                note_owner(site, window.cell.address, window.cell.ref, window.actor.number)
            if has_act:
                note_act(site)


def marks_of(site: Site, frame: FrameType) -> list[Mark]:
    """Every call that the value read here reaches by being returned."""
    function, bit = site.function, site.bit
    marks = [(id(frame), function, bit)]
    while bit & function.returned and len(marks) < _MOST_HOPS and (found := caller_of(frame)):
        frame, function, point = found
        bit = point.bit
        marks.append((id(frame), function, bit))
    return marks


class Influence(NamedTuple):
    """The sources of one call that bear on an access in it, or below it."""

    function: Function
    data: int
    guards: int
    waits: int


def influences(site: Site, frames: Iterable[FrameType]) -> dict[int, Influence]:
    """For each watched frame from the access upwards, by address."""
    found: dict[int, Influence] = {}
    callee: Influence | None = None
    is_direct = True
    for frame in frames:
        function = function_of(frame)
        if function is None or (callee is None and function is not site.function):
            is_direct = False
            continue
        if callee is None:
            callee = Influence(function, site.data, site.guards, site.waits)
        elif (point := function.point_at(frame)) is None:
            callee = Influence(function, 0, 0, 0)
        else:
            data = _passed_as(callee.data, callee.function, point, is_direct)
            tested = _passed_as(callee.guards, callee.function, point, is_direct)
            callee = Influence(function, data, point.guards | tested & _odd_bits(tested), point.waits)
        found[id(frame)] = callee
        is_direct = True
    return found


def _odd_bits(like: int) -> int:
    return int("10" * (like.bit_length() // 2 + 1), 2)


def _passed_as(sources: int, callee: Function, point: Point, is_direct: bool) -> int:
    """The caller's sources behind those parameters of the callee that are among `sources`."""
    parameters = callee.points.parameters
    if not sources & (1 << 2 * len(parameters)) - 1:
        return 0
    positional = list(point.arguments)
    has_receiver = callee.points.is_method and (not point.through_class or parameters[0] in ("cls", "mcs"))
    if has_receiver:
        positional.insert(0, point.receiver or 0)
    keywords = dict(point.keywords)
    starred = next(index for index, name in enumerate(parameters) if name.startswith("*"))
    passed = 0
    for index, name in enumerate(parameters):
        if not sources >> 2 * index & 3:
            continue
        if name.startswith("*") or (not is_direct and (index or not has_receiver)):
            # Something unwatched stands between, and may have moved the arguments around.
            for item in (*(positional[starred:] if name.startswith("*") else point.arguments), *keywords.values()):
                passed |= item
        elif name in keywords:
            passed |= keywords[name]
        elif index < min(starred, len(positional)):
            passed |= positional[index]
        else:
            passed |= keywords.get("**", 0)
    return passed
