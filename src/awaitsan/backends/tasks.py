"""What can be asked of a task on asyncio, uvloop or trio."""

import asyncio
import gc
import sys
import threading
from collections.abc import Callable
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any

CALLBACK = "loop callback"

# On 3.11 `current_task` is written in Python, and only looks in this table.
task_of_loop: Callable[[asyncio.AbstractEventLoop], object] = (
    vars(asyncio.tasks)["_current_tasks"].get if sys.version_info < (3, 12) else asyncio.current_task
)
_TASK_CLASSES: tuple[Any, ...] = asyncio.Task, vars(asyncio.tasks)["_PyTask"]
_JOINING = ("wait_for", "_wait", "TaskGroup.__aexit__", "NurseryManager.__aexit__")
_WAITING_FOR_A_THREAD = ("to_thread", "to_thread_run_sync", "AsyncIOBackend.run_sync_in_worker_thread")
# The interpreter names these classes nowhere. Each refers first to what it runs.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper", "anext_awaitable")
_MOST_GATHERED_SEARCHED = 64


def coroutine_of(task: object) -> object:
    # Not `get_coro()`: on an eager task that has finished, that crashes early releases of 3.12.
    return getattr(task, "_coro", None) or getattr(task, "coro", None)


def running_coroutine() -> CodeType | None:
    """The innermost on the caller's stack."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not frame.f_code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
        frame = frame.f_back
    return None if frame is None else frame.f_code


def name_of(task: object) -> str:
    """A subclass's own `get_name` is the program's code, and is not run."""
    for kind in _TASK_CLASSES:
        if issubclass(type(task), kind):
            return str(kind.get_name(task))
    return str(getattr(task, "name", "task"))


def has_finished(task: object) -> bool:
    coroutine = coroutine_of(task)
    return getattr(coroutine, "cr_frame", coroutine) is None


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


def is_awaited(task: object, parent: object, is_just_started: bool) -> bool:
    """Whether `parent`, which started this task, is now waiting for it to end."""
    waiter = future_awaited_by(parent)
    if waiter is task:
        return task is not None
    gathered = getattr(waiter, "_children", None)
    if gathered is not None:
        return task in gathered if len(gathered) <= _MOST_GATHERED_SEARCHED else True
    if is_just_started and _shields(waiter, task):
        return True
    return any(name in _JOINING and (is_just_started or "__aexit__" in name) for name in _suspended_in(parent))


def awaits_a_job(task: object) -> bool:
    return any(name in _WAITING_FOR_A_THREAD for name in _suspended_in(task))


def _suspended_in(task: object) -> list[str]:
    return [frame.f_code.co_qualname for frame in suspended_frames(coroutine_of(task))]


def _shields(future: object, task: object) -> bool:
    """Only the callback that `asyncio.shield` leaves on its result leads to the task."""
    for callback, _ in getattr(future, "_callbacks", None) or ():
        if type(callback) is FunctionType and callback.__qualname__.startswith("shield."):
            return any(cell.cell_contents is task for cell in callback.__closure__ or ())
    return False


def suspended_frames(coroutine: object) -> list[FrameType]:
    """The frames of a suspended task, outermost first, as far as they can be seen. A running task has none."""
    frames: list[FrameType] = []
    while True:
        # To ask a running coroutine what it awaits can crash 3.11 and 3.12. No other thread runs between the questions.
        if type(coroutine) is CoroutineType and coroutine.cr_suspended:
            inner, frame = coroutine.cr_await, coroutine.cr_frame
        elif type(coroutine) is GeneratorType and coroutine.gi_suspended:
            inner, frame = coroutine.gi_yieldfrom, coroutine.gi_frame
        elif frames and type(coroutine) is AsyncGeneratorType:  # what awaits it is suspended, and so it is too
            inner, frame = coroutine.ag_await, coroutine.ag_frame
        elif frames and type(type(coroutine)) is type and type(coroutine).__name__ in _WRAPPERS:
            inner, frame = next(iter(gc.get_referents(coroutine)), None), None
        else:
            return frames
        if frame is not None:
            frames.append(frame)
        coroutine = inner
