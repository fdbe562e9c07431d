"""Tells whether a task is waiting for a certain child to end.

`gather`, `wait`, `shield` and task groups each leave a callback on the child, which leads to the future that the task
awaits. That a task stands in one of them says too little: it may have other children.
"""

import gc
from asyncio import Future, Task
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType

from awaitsan.backends.tasks import coroutine_of, future_awaited_by, suspended_frames

_WAITING_FOR_A_THREAD = ("to_thread", "to_thread_run_sync", "AsyncIOBackend.run_sync_in_worker_thread")


def is_awaited(task: object, parent: object, is_just_started: bool) -> bool:
    """What may give up on a child, as `wait` and `shield` do, counts only for one that was started for it."""
    waiter = future_awaited_by(parent)
    if waiter is None:
        nursery = getattr(task, "parent_nursery", None)  # trio's
        return nursery is not None and nursery.parent_task is parent and bool(nursery._parent_waiting_in_aexit)
    if waiter is task:
        return True
    is_started_for_it = is_just_started or hasattr(waiter, "_children")  # as that of `gather` has
    for held in _told_of_the_end_of(task):
        if (held is waiter and is_started_for_it) or _future_of_group(held) is waiter:
            return True
    return False


def awaits_a_job(task: object) -> bool:
    return any(frame.f_code.co_qualname in _WAITING_FOR_A_THREAD for frame in suspended_frames(coroutine_of(task)))


def _told_of_the_end_of(task: object) -> Iterator[object]:
    """What its callbacks hold, and so on through the futures among that, as in `wait_for(gather(...))`."""
    futures, seen = [task], {id(task)}
    for future in futures:
        for callback, _ in getattr(future, "_callbacks", None) or ():
            for held in _held_by(callback):
                yield held
                if issubclass(type(held), Future) and not issubclass(type(held), Task) and id(held) not in seen:
                    seen.add(id(held))
                    futures.append(held)


def _held_by(callback: object) -> list[object]:
    if type(callback) is FunctionType:
        return gc.get_referents(*callback.__closure__ or ())
    if type(callback) is MethodType:
        return [callback.__self__]
    return list(callback.args) if type(callback) is partial else []


def _future_of_group(candidate: object) -> object:
    """That on which the exit of asyncio's task group waits, or of anyio's."""
    try:
        return object.__getattribute__(candidate, "_on_completed_fut")
    except AttributeError:
        return None
