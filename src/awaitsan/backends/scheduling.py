"""Tells a listener who wakes, calls back, starts and joins whom. Only the ordering modes install this."""

import asyncio
import functools
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from typing import Any, Protocol

from awaitsan.backends import actors, sockets, spawns
from awaitsan.backends.patching import for_each_loop_class
from awaitsan.faults import fault, hide_own_frame


class Listener(Protocol):
    def task_woken(self, task: Any, cause: object) -> float:
        """The running actor lets a task go on. Returns how long to hold the task back."""

    def callback_scheduled(self, cause: object, context: Context | None) -> None: ...
    def timer_set(self, callback: object, handle: object) -> None: ...
    def task_joined(self, parent: object, child: object) -> None: ...
    def data_sent(self, route: sockets.Route) -> None: ...
    def data_received(self, route: sockets.Route) -> None: ...
    def fork(self, frame: Any) -> object: ...
    def job_started(self, fork: Any) -> None: ...
    def job_ended(self, fork: Any) -> None: ...
    def job_joined(self, fork: Any) -> None: ...


class Hooks:
    listener: Listener | None = None
    installed = False


_SLICE = 0.005
_FORK = "_awaitsan_fork"


def listen(listener: Listener | None) -> None:
    Hooks.listener = listener
    if listener is not None and not Hooks.installed:
        Hooks.installed = True
        for_each_loop_class(_patch_loop)
        spawns.add_trio_instrument(_TrioScheduling())
        _patch_threads()
        sockets.patch(listener.data_sent, listener.data_received)


def _tell(event: str, *arguments: object) -> Any:
    try:
        return None if Hooks.listener is None else getattr(Hooks.listener, event)(*arguments)
    except Exception as error:
        fault(error)
        return None


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a method with a function that also takes the original. Neither shows in tracebacks."""
    original = getattr(owner, name)

    def replace(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def method(*arguments: Any, **options: Any) -> Any:
            try:
                return wrapper(original, *arguments, **options)
            except BaseException as error:
                hide_own_frame(error)
                hide_own_frame(error)
                raise

        setattr(owner, name, method)

    return replace


def _patch_call_soon(loop_class: Any) -> None:
    """Not through `_around`, because every step of every task comes here."""
    original = loop_class.call_soon

    @functools.wraps(original)
    def call_soon(loop: Any, /, callback: Any, *arguments: Any, context: Any = None) -> Any:
        try:
            if (listener := Hooks.listener) is not None:
                cause = arguments[0] if len(arguments) == 1 and issubclass(type(arguments[0]), asyncio.Future) else None
                task = getattr(callback, "__self__", None) if context is not None else None
                if task is None or not issubclass(type(task), asyncio.Task) or not _is_step(callback):
                    listener.callback_scheduled(cause, context)
                elif delay := listener.task_woken(task, cause):
                    resume = functools.partial(original, loop, callback, *arguments, context=context)
                    return _hold_back(loop, task, loop.time() + delay, resume)
        except Exception as error:
            fault(error)
        try:
            return original(loop, callback, *arguments, context=context)
        except BaseException as error:
            hide_own_frame(error)
            raise

    loop_class.call_soon = call_soon


def _patch_loop(loop_class: Any) -> None:
    _patch_call_soon(loop_class)

    @_around(loop_class, "call_soon_threadsafe")
    def call_soon_threadsafe(original: Any, /, *arguments: Any, **options: Any) -> Any:
        _tell("callback_scheduled", None, None)
        return original(*arguments, **options)

    # On asyncio `call_later` goes through `call_at`, and on uvloop it is the other way round.
    @_around(loop_class, "call_at" if loop_class is asyncio.BaseEventLoop else "call_later")
    def set_timer(original: Any, /, *arguments: Any, **options: Any) -> Any:
        _tell("callback_scheduled", None, None)
        handle = original(*arguments, **options)
        _tell("timer_set", arguments[2] if len(arguments) > 2 else None, handle)
        return handle


def _is_step(callback: object) -> bool:
    name = getattr(callback, "__name__", type(callback).__name__)
    return "wakeup" in name.lower() or "step" in name.lower()


def _hold_back(loop: Any, task: Any, until: float, resume: Callable[[], object]) -> Any:
    """In slices, so that a cancellation does not have to wait."""
    if task.cancelling() or loop.time() >= until:
        return resume()
    return loop.call_later(_SLICE, _hold_back, loop, task, until, resume)


async def hold_back_trio_task(delay: float) -> None:
    trio = sys.modules["trio"]
    until = trio.current_time() + delay
    while trio.current_time() < min(until, trio.current_effective_deadline()):
        # Shielded, because the operation has completed: to raise Cancelled now would lose its result.
        with trio.CancelScope(shield=True):
            await trio.sleep(_SLICE)


class _TrioScheduling:
    def task_scheduled(self, task: Any) -> None:
        _tell("task_woken", task, None)

    def task_spawned(self, task: Any) -> None:
        if task.parent_nursery is not None:
            _tell("task_woken", task, None)

    def after_task_step(self, task: Any) -> None:
        if task.parent_nursery is not None and getattr(task.coro, "cr_frame", task) is None:
            _tell("task_joined", task.parent_nursery.parent_task, task)


def _patch_threads() -> None:
    @_around(threading.Thread, "start")
    def start(original: Any, thread: threading.Thread) -> Any:
        vars(thread)[_FORK] = _tell("fork", sys._getframe(2))
        return original(thread)

    @_around(threading.Thread, "join")
    def join(original: Any, /, thread: threading.Thread, *arguments: Any, **options: Any) -> None:
        original(thread, *arguments, **options)
        if not thread.is_alive():
            _tell("job_joined", vars(thread).get(_FORK))

    @_around(ThreadPoolExecutor, "submit")
    def submit(original: Any, executor: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        fork = _tell("fork", sys._getframe(2))

        def job(*arguments: Any, **options: Any) -> Any:
            _tell("job_started", fork)
            try:
                return function(*arguments, **options)
            except BaseException as error:
                hide_own_frame(error)
                raise
            finally:
                _tell("job_ended", fork)

        future = original(executor, job, *arguments, **options)
        vars(future)[_FORK] = fork
        return future

    @_around(Future, "result")
    def result(original: Any, /, future: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return original(future, *arguments, **options)
        finally:
            if future.done():
                _tell("job_joined", vars(future).get(_FORK))
            del future


def fork_of_this_thread() -> object:
    thread = threading._active.get(threading.get_ident())  # type: ignore[attr-defined]
    return vars(thread).get(_FORK) if thread is not None else None


def running_actor() -> actors.Actor | None:
    """None while trio's own scheduler runs, between tasks."""
    trio_task = actors.finders.trio_task
    if asyncio._get_running_loop() is None and trio_task is not None and trio_task() is None:
        if hasattr(sys.modules["trio"]._core._run.GLOBAL_RUN_CONTEXT, "runner"):
            return None
    return actors.current()
