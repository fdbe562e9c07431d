"""What can be asked of a task on asyncio, uvloop or trio."""

import asyncio
import gc
import sys
import threading
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import (
    AsyncGeneratorType,
    BuiltinMethodType,
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
)
from typing import Any

CALLBACK = "loop callback"

# Before 3.14, `current_task` only looks in this table. To look directly spares each step a call.
TASK_OF_LOOP: dict[object, object] | None = (
    vars(asyncio.tasks)["_current_tasks"] if sys.version_info < (3, 14) else None
)
TASK_CLASSES: tuple[Any, ...] = asyncio.Task, vars(asyncio.tasks)["_PyTask"]
_bases_of, _namespace_of = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__  # past any metaclass
_name_of_class = vars(type)["__name__"].__get__
_STEPS = frozenset({"TaskStepMethWrapper", "task_wakeup", "__step", "__wakeup"})
_MOST_WRAPPERS = 8  # in a row


def coroutine_of(task: object) -> object:
    # Not `get_coro()`: on an eager task that has finished, that crashes early releases of 3.12.
    coroutine = getattr(task, "_coro", None)
    return getattr(task, "coro", None) if coroutine is None else coroutine


def running_coroutine() -> CodeType | None:
    """The innermost on the caller's stack."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not frame.f_code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
        frame = frame.f_back
    return None if frame is None else frame.f_code


def name_of(task: object) -> str:
    """A subclass's own `get_name` is the program's code, and is not run."""
    for kind in TASK_CLASSES:
        if issubclass(type(task), kind):
            return str(kind.get_name(task))
    return str(getattr(task, "name", "task"))


def has_finished(task: object) -> bool:
    coroutine = coroutine_of(task)
    return getattr(coroutine, "cr_frame", coroutine) is None


def is_running(task: object) -> bool | None:
    """None if its coroutine is wrapped."""
    coroutine = coroutine_of(task)
    return coroutine.cr_running if type(coroutine) is CoroutineType else None


def runs_middleware(task: object) -> bool:
    return "Middleware." in getattr(coroutine_of(task), "__qualname__", "")


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def running_thread() -> threading.Thread | None:
    """`current_thread` would make up a record for a thread that `threading` did not start."""
    thread: threading.Thread | None = vars(threading)["_active"].get(threading.get_ident())
    return thread


def outsider_name(in_loop: bool) -> str:
    thread = running_thread()
    return CALLBACK if in_loop else f"thread {thread.name}" if thread else "thread"


def future_awaited_by(task: object) -> object:
    return getattr(task, "_fut_waiter", None)


def task_behind(callback: Any) -> object:
    """The task of which this callback is the next step."""
    function = callback.__func__ if type(callback) is MethodType else callback
    is_named = type(function) is BuiltinMethodType or type(function) is FunctionType
    name = function.__name__ if is_named else _name_of_class(type(function))
    return getattr(callback, "__self__", None) if name in _STEPS else None


def suspended_frames(coroutine: object) -> list[FrameType]:
    """The frames of a suspended task, outermost first, as far as they can be seen. A running task has none."""
    frames: list[FrameType] = []
    seen: set[int] = set()  # a wrapper may lead back to its task's own coroutine
    while id(coroutine := _unwrapped(coroutine)) not in seen:
        seen.add(id(coroutine))
        # To ask a running coroutine what it awaits can crash 3.11 and 3.12. No other thread runs between the questions.
        if type(coroutine) is CoroutineType and coroutine.cr_suspended:
            inner, frame = coroutine.cr_await, coroutine.cr_frame
        elif type(coroutine) is GeneratorType and coroutine.gi_suspended:
            inner, frame = coroutine.gi_yieldfrom, coroutine.gi_frame
        elif frames and type(coroutine) is AsyncGeneratorType:  # what awaits it is suspended, and so it is too
            inner, frame = coroutine.ag_await, coroutine.ag_frame
        else:
            break
        if frame is not None:
            frames.append(frame)
        coroutine = inner
    return frames


def _unwrapped(work: object) -> object:
    """What is really run by the object behind `anext` or `__await__`, by a compiled coroutine, or by a tracer's."""
    for _ in range(_MOST_WRAPPERS):
        if _is_native(work) or not _can_be_resumed(work):
            break
        parts = gc.get_referents(work)
        parts += [value for part in parts if type(part) is dict for value in list(part.values())]
        inner = list(filter(_can_be_resumed, parts))
        work = inner[0] if len(inner) == 1 else None
    return work


def _is_native(work: object) -> bool:
    return type(work) is CoroutineType or type(work) is GeneratorType or type(work) is AsyncGeneratorType


def _can_be_resumed(work: object) -> bool:
    return _is_native(work) or any("throw" in _namespace_of(kind) for kind in _bases_of(type(work)))
