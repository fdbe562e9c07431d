"""Stacks as (code, offset) pairs. A kept frame would keep its locals alive."""

from collections.abc import Iterator
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from operator import attrgetter
from types import CodeType, CoroutineType, FrameType, GeneratorType

Stack = tuple[tuple[CodeType, int], ...]

DEEPEST = 24
ASYNC = CO_COROUTINE | CO_ASYNC_GENERATOR
_place_of = attrgetter("f_code", "f_lasti")


def task_frames(frame: FrameType | None, most: int = DEEPEST) -> list[FrameType]:
    """The frames from this one up to the root of its task. What lies beyond is the event loop."""
    frames: list[FrameType] = []
    in_task = False
    while frame is not None and most:
        kind = frame.f_code.co_flags
        if kind & ASYNC:
            in_task = True
        elif in_task and not kind & CO_GENERATOR:
            break
        frames.append(frame)
        frame, most = frame.f_back, most - 1
    return frames


def capture(frame: FrameType | None, most: int = DEEPEST) -> Stack:
    return tuple(map(_place_of, task_frames(frame, most)))


def suspended_frames(coroutine: object) -> Iterator[FrameType]:
    """The frames of a suspended task, outermost first, as far as they can be seen. A running task has none."""
    while True:
        # To ask a running coroutine what it awaits can crash 3.11 and 3.12. No other thread runs between the questions.
        if type(coroutine) is CoroutineType and coroutine.cr_suspended:
            inner, frame = coroutine.cr_await, coroutine.cr_frame
        elif type(coroutine) is GeneratorType and coroutine.gi_suspended:
            inner, frame = coroutine.gi_yieldfrom, coroutine.gi_frame
        else:
            return
        if frame is not None:
            yield frame
        coroutine = inner
