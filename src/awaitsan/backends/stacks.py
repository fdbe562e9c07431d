"""Stacks as (code, offset) pairs. A kept frame would keep its locals alive."""

from collections.abc import Iterator
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType, FrameType

Stack = tuple[tuple[CodeType, int], ...]

DEEPEST = 24
ASYNC = CO_COROUTINE | CO_ASYNC_GENERATOR
_RESUMABLE = ASYNC | CO_GENERATOR


def task_frames(frame: FrameType | None, most: int = DEEPEST) -> list[FrameType]:
    """The frames from this one up to the root of its task. What lies beyond is the event loop."""
    frames: list[FrameType] = []
    in_task = False
    for _ in range(most):
        if frame is None:
            break
        kind = frame.f_code.co_flags
        if kind & ASYNC:
            in_task = True
        elif in_task and not kind & _RESUMABLE:
            break
        frames.append(frame)
        frame = frame.f_back
    return frames


def capture(frame: FrameType | None, most: int = DEEPEST) -> Stack:
    """As `task_frames`, in one pass, because every spawn pays for it."""
    stack = []
    allowed = -1
    while frame is not None and most:
        code = frame.f_code
        if code.co_flags & ASYNC:
            allowed = _RESUMABLE
        elif not code.co_flags & allowed and allowed != -1:
            break
        stack.append((code, frame.f_lasti))
        frame, most = frame.f_back, most - 1
    return tuple(stack)


def suspended_frames(coroutine: object) -> Iterator[FrameType]:
    """The frames of a suspended task, outermost first, as far as they can be seen."""
    while coroutine is not None:
        if type(coroutine).__name__ == "coroutine":
            frame, coroutine = coroutine.cr_frame, coroutine.cr_await  # type: ignore[attr-defined]
        elif type(coroutine).__name__ == "generator":
            frame, coroutine = coroutine.gi_frame, coroutine.gi_yieldfrom  # type: ignore[attr-defined]
        else:
            return
        if frame is not None:
            yield frame
