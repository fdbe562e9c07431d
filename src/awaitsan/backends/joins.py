"""Tells whether a task is waiting for a certain child to end.

`gather`, `wait`, `shield` and task groups each leave a callback on the child, which leads to the future that the task
awaits. That a task stands in one of them says too little: it may have other children.
"""

import asyncio
import gc
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from awaitsan.backends.tasks import TASK_CLASSES, coroutine_of, future_awaited_by, suspended_frames, task_behind

_FUTURE_CLASSES = asyncio.Future, vars(asyncio.futures)["_PyFuture"]
_JOINERS = ("gather.", "shield.", "_wait.", "_release_waiter", "TaskGroup.")  # how the names of those callbacks begin
_EARLIEST_CALLBACKS = 8  # a shared task may have thousands, and its parent is among the first to wait for it
_WAITING_FOR_A_THREAD = ("to_thread", "to_thread_run_sync", "AsyncIOBackend.run_sync_in_worker_thread")


def is_awaited(task: object, parent: object, is_just_started: bool) -> bool:
    """What may give up on a child, as `wait` and `shield` do, counts only for one that was started for it."""
    waiter = future_awaited_by(parent)
    if waiter is None:
        nursery = _field(task, "_parent_nursery")  # trio's
        return nursery is not None and nursery.parent_task is parent and bool(nursery._parent_waiting_in_aexit)
    if waiter is task:
        return True
    is_started_for_it = is_just_started or bool(gathered_by(waiter))
    told = _told_of_the_end_of(task)
    return any((held is waiter and is_started_for_it) or _is_group_that_waits_on(held, waiter) for held in told)


def waiters_for(task: object) -> Iterator[object]:
    """The first few tasks that are waiting for it to end, and those that wait for them."""
    found, seen = [task], {id(task)}
    for below in found:
        for waiter in _direct_waiters_for(below):
            if waiter is not None and id(waiter) not in seen:
                seen.add(id(waiter))
                found.append(waiter)
                yield waiter


def _direct_waiters_for(task: object) -> Iterator[object]:
    if (nursery := _field(task, "_parent_nursery")) is not None and nursery._parent_waiting_in_aexit:
        yield nursery.parent_task
    futures = {id(task): task}
    for held in _told_of_the_end_of(task, _EARLIEST_CALLBACKS):
        future = held if issubclass(type(held), _FUTURE_CLASSES) else _field(held, "_on_completed_fut")
        if not issubclass(type(future), TASK_CLASSES):
            futures[id(future)] = future
    for future in futures.values():
        yield from (task_behind(callback) for callback in _callbacks_of(future, _EARLIEST_CALLBACKS))


def gathered_by(future: object) -> list[Any]:
    children: list[Any] = _field(future, "_children") or []
    return children


def awaits_a_job(task: object) -> bool:
    return any(frame.f_code.co_qualname in _WAITING_FOR_A_THREAD for frame in suspended_frames(coroutine_of(task)))


def _told_of_the_end_of(task: object, most_callbacks: int | None = None) -> Iterator[object]:
    """What its callbacks hold, and so on through the futures among that, as in `wait_for(gather(...))`."""
    futures, seen = [task], {id(task)}
    for future in futures:
        for callback in _callbacks_of(future, most_callbacks):
            for held in _held_by(callback):
                yield held
                kind = type(held)
                if issubclass(kind, _FUTURE_CLASSES) and not issubclass(kind, TASK_CLASSES) and id(held) not in seen:
                    seen.add(id(held))
                    futures.append(held)


def _callbacks_of(future: object, most: int | None) -> list[object]:
    return [callback for callback, _ in (_field(future, "_callbacks") or ())[:most]]


def _held_by(callback: object) -> list[object]:
    """Nothing for a callback of the program's own."""
    function, held = callback, []
    if type(callback) is MethodType:
        function, held = callback.__func__, [callback.__self__]
    elif type(callback) is partial:
        function, held = callback.func, list(callback.args)
    if type(function) is not FunctionType or not function.__qualname__.startswith(_JOINERS):
        return []
    return held + gc.get_referents(*function.__closure__ or ())


def _is_group_that_waits_on(candidate: object, future: object) -> bool:
    """As asyncio's and anyio's do, at their exit."""
    return not issubclass(type(candidate), _FUTURE_CLASSES) and _field(candidate, "_on_completed_fut") is future


def _field(owner: object, name: str) -> Any:
    """Past a subclass's hooks."""
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return None
