"""Tells a listener who wakes, calls back, starts and joins whom. Only the ordering modes install this."""

import asyncio
import functools
import sys
import threading
from _thread import get_ident
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from types import CodeType, FrameType
from typing import Any, Protocol

from awaitsan.backends import sockets, tasks
from awaitsan.backends.patching import after, around, before, for_each_loop_class, without_own_origin
from awaitsan.backends.spawns import Spawns
from awaitsan.faults import fault, hide_own_frame

IsOver = Callable[[], bool]  # says when a task that is held back may go on

_SLICE = 0.002
_QUICK_ROUNDS = 32
_FORK = "_awaitsan_fork"


class Listener(Protocol):
    is_listening: bool

    def task_woken(self, task: object, cause: object) -> IsOver | None:
        """The running actor lets a task go on. The listener may hold it back."""

    def callback_scheduled(self, cause: object, context: Context | None) -> None: ...
    def callback_sent(self, loop: object, context: Context | None) -> None: ...
    def timer_set(self, callback: object, handle: object) -> None: ...
    def task_joined(self, parent: object, child: object) -> None: ...
    def data_sent(self, route: sockets.Route) -> None: ...
    def data_received(self, route: sockets.Route) -> None: ...
    def result_set(self, future: object) -> None: ...
    def result_taken(self, future: object) -> None: ...
    def result_copied(self, source: object, destination: object, awaiter: CodeType | None) -> None: ...
    def fork(self, frame: FrameType) -> object: ...
    def job_started(self, fork: object) -> None: ...
    def job_ended(self, fork: object) -> None: ...
    def job_joined(self, fork: object) -> None: ...


class Scheduling:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def install(self, spawns: Spawns) -> None:
        for_each_loop_class(self._patch_loop)
        spawns.add_trio_instrument(_TrioScheduling(self))
        self._patch_threads()
        self._patch_results()
        sockets.patch(self._listener.data_sent, self._listener.data_received)

    def tell(self, event: Callable[..., object], *arguments: object) -> object:
        try:
            return event(*arguments) if self._listener.is_listening else None
        except Exception as error:
            fault(error)
            return None

    def _patch_call_soon(self, loop_class: Any) -> None:
        """By hand, because every step of every task comes here."""
        original, listener = loop_class.call_soon, self._listener

        @functools.wraps(original)
        def call_soon(loop: Any, /, callback: Any, *arguments: Any, context: Any = None) -> Any:
            try:
                if listener.is_listening:
                    cause = (
                        arguments[0] if len(arguments) == 1 and issubclass(type(arguments[0]), asyncio.Future) else None
                    )
                    task = None if context is None else tasks.task_behind(callback)
                    if task is None:
                        listener.callback_scheduled(cause, context)
                    elif is_over := listener.task_woken(task, cause):
                        resume = functools.partial(original, loop, callback, *arguments, context=context)
                        return _hold_back(loop, task, is_over, resume)
            except Exception as error:
                fault(error)
            try:
                return without_own_origin(original(loop, callback, *arguments, context=context))
            except BaseException as error:
                hide_own_frame(error)
                raise

        loop_class.call_soon = call_soon

    def _patch_loop(self, loop_class: Any) -> None:
        listener, tell = self._listener, self.tell
        self._patch_call_soon(loop_class)

        @around(loop_class, "call_soon_threadsafe")
        def call_soon_threadsafe(original: Any, loop: object, /, *arguments: Any, **options: Any) -> Any:
            tell(listener.callback_sent, loop, options.get("context"))
            return original(loop, *arguments, **options)

        # On asyncio `call_later` goes through `call_at`, and on uvloop it is the other way round.
        @around(loop_class, "call_at" if loop_class is asyncio.BaseEventLoop else "call_later")
        def set_timer(original: Any, /, *arguments: Any, **options: Any) -> Any:
            tell(listener.callback_scheduled, None, None)
            handle = original(*arguments, **options)
            tell(listener.timer_set, arguments[2] if len(arguments) > 2 else None, handle)
            return handle

    def _patch_threads(self) -> None:
        listener, tell = self._listener, self.tell

        def starting(thread: threading.Thread) -> None:
            vars(thread)[_FORK] = tell(listener.fork, sys._getframe(2))

        def joined(result: None, thread: threading.Thread, *_: object) -> None:
            if not thread.is_alive():
                tell(listener.job_joined, vars(thread).get(_FORK))

        before(threading.Thread, "start", starting)
        after(threading.Thread, "join", joined)

        @around(ThreadPoolExecutor, "submit")
        def submit(original: Any, executor: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
            if any(kind.__name__ == "InterpreterPoolExecutor" for kind in type(executor).__mro__):
                return original(executor, function, *arguments, **options)  # it pickles its jobs, and shares nothing
            fork = tell(listener.fork, sys._getframe(2))

            def job(*arguments: Any, **options: Any) -> Any:
                tell(listener.job_started, fork)
                try:
                    return function(*arguments, **options)
                except BaseException as error:
                    hide_own_frame(error)
                    raise
                finally:
                    tell(listener.job_ended, fork)

            return original(executor, job, *arguments, **options)

    def _patch_results(self) -> None:
        listener, tell = self._listener, self.tell
        chaining: set[int] = set()  # threads

        def take(original: Any, future: Any, /, *arguments: Any, **options: Any) -> Any:
            try:
                return original(future, *arguments, **options)
            finally:
                if get_ident() not in chaining:
                    tell(listener.result_taken, future)
                del future

        for setter, getter in (("set_result", "result"), ("set_exception", "exception")):
            before(Future, setter, lambda future, *_: tell(listener.result_set, future))
            around(Future, getter)(take)

        @around(asyncio.futures, "_chain_future")
        def chain(original: Any, source: Any, destination: Any) -> None:
            """Newer releases copy an ended job's result at once. That orders nobody until it is awaited."""
            chaining.add(get_ident())
            try:
                original(source, destination)
            finally:
                chaining.discard(get_ident())
            if destination.done():
                tell(listener.result_copied, source, destination, tasks.running_coroutine())


def _hold_back(
    loop: Any, task: Any, is_over: IsOver, resume: Callable[[], object], rounds: int = 0, before: float = 0
) -> Any:
    """In slices, so that a cancellation does not have to wait. At first in rounds, to stay in step with other tasks."""
    if task.cancelling() or is_over():
        return resume()
    now = loop.time() if rounds >= _QUICK_ROUNDS - 1 else before
    is_quick = rounds < _QUICK_ROUNDS or now == before  # no timer fires while a test has frozen the clock
    again = loop.call_soon if is_quick else functools.partial(loop.call_later, _SLICE)
    return again(_hold_back, loop, task, is_over, resume, rounds + 1, now)


async def hold_back_trio_task(is_over: IsOver | None, result: object) -> object:
    trio: Any = sys.modules.get("trio")
    while is_over is not None and not is_over() and trio.current_time() < trio.current_effective_deadline():
        # Shielded, because the operation has completed: to raise Cancelled now would lose its result.
        with trio.CancelScope(shield=True):
            await trio.sleep(_SLICE)
    return result


class _TrioScheduling:
    def __init__(self, scheduling: Scheduling) -> None:
        self._tell, self._listener = scheduling.tell, scheduling._listener

    def task_scheduled(self, task: Any) -> None:
        self._tell(self._listener.task_woken, task, None)

    def task_spawned(self, task: Any) -> None:
        if task.parent_nursery is not None:
            self._tell(self._listener.task_woken, task, None)

    def after_task_step(self, task: Any) -> None:
        if task.parent_nursery is not None and tasks.has_finished(task):
            self._tell(self._listener.task_joined, task.parent_nursery.parent_task, task)


def fork_of_this_thread() -> object:
    thread = tasks.running_thread()
    return None if thread is None else vars(thread).get(_FORK)


def is_between_trio_tasks() -> bool:
    core = sys.modules.get("trio._core._run")
    running = getattr(core, "GLOBAL_RUN_CONTEXT", None)
    return hasattr(running, "runner") and not hasattr(running, "task") and asyncio._get_running_loop() is None
