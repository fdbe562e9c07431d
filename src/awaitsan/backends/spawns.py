"""Tells who starts each task and each job of an executor, and where, on asyncio, uvloop and trio."""

import asyncio
import functools
import sys
from asyncio import _get_running_loop
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType
from typing import Any, Protocol

from awaitsan.backends.patching import after, for_each_loop_class, hide_own_origin, when_imported
from awaitsan.backends.tasks import task_behind
from awaitsan.faults import fault, hide_own_frame

_SUBMISSION = "_awaitsan_submission"


class Registry(Protocol):
    def spawning(self, coroutine: object, frame: FrameType) -> None: ...
    def spawned(self, task: object, coroutine: object) -> None: ...
    def submitting(self, frame: FrameType) -> object: ...
    def job_begins(self, submission: object) -> None: ...


class Spawns:
    def __init__(self, registry: Registry, on_trio: Callable[[Callable[[], object]], None]) -> None:
        """`on_trio` gets a quick way to ask for trio's running task."""
        self.is_recording = False
        self.on_next_task: list[Callable[[], None]] = []  # each is called once
        # Gets the coroutine of a task that no task has started, and returns the one to run.
        self.on_root_task: Callable[[Any], Any] | None = None
        self._registry, self._on_trio = registry, on_trio
        self._trio_task: Callable[[], object] = type(None)
        self._trio_instruments: list[object] = []

    def install(self) -> None:
        # A task factory would be simpler, but a loop has only one, and anyio acts on which one it finds.
        for_each_loop_class(self._patch_create_task)
        when_imported("trio", self._patch_trio)
        self.add_trio_instrument(_TrioSpawns(self, self._registry))
        # Both return before the job runs, so its stack is the program's own.
        after(Future, "__init__", self._job_submitted)
        after(Future, "set_running_or_notify_cancel", self._job_taken)

    def _job_submitted(self, result: None, future: object) -> None:
        if self.is_recording and _is_of_a_thread_pool(caller := sys._getframe(2)):
            if submission := self._registry.submitting(caller):
                vars(future)[_SUBMISSION] = submission

    def _job_taken(self, will_run: bool, future: object) -> None:
        if will_run and _is_of_a_thread_pool(sys._getframe(2)):
            self._registry.job_begins(vars(future).pop(_SUBMISSION, None))

    def is_in_loop(self) -> bool:
        return _get_running_loop() is not None or self._trio_task() is not None

    def soon(self, hook: Callable[[], None]) -> None:
        """Now if a loop is running, and else once one is."""
        if self.is_in_loop():
            hook()
        elif hook not in self.on_next_task:
            self.on_next_task.append(hook)

    def run_waiting_hooks(self) -> None:
        hooks, self.on_next_task = self.on_next_task, []
        for hook in hooks:
            hook()

    def _patch_create_task(self, loop_class: Any) -> None:
        original, spawning, spawned = loop_class.create_task, self._registry.spawning, self._registry.spawned

        @functools.wraps(original)
        def create_task(loop: Any, /, coro: Any, *arguments: Any, **options: Any) -> Any:
            is_recording = self.is_recording
            try:
                if self.on_root_task is not None:
                    coro = self.on_root_task(coro)
                if self.on_next_task:
                    self.run_waiting_hooks()
                if is_recording:
                    spawning(coro, sys._getframe(1))
            except Exception as error:
                fault(error)
            try:
                task = original(loop, coro, *arguments, **options)
            except BaseException as error:
                spawned(None, coro)
                hide_own_frame(error)
                raise
            try:
                if is_recording:
                    spawned(task, coro)
                hide_own_origin(task)
            except Exception as error:
                fault(error)
            return task

        loop_class.create_task = create_task

    def add_trio_instrument(self, instrument: object) -> None:
        self._trio_instruments.append(instrument)
        if self._trio_task() is not None:
            sys.modules["trio"].lowlevel.add_instrument(instrument)

    def _patch_trio(self, trio: Any) -> None:
        # The public `current_task` raises outside a task, which costs twenty times as much.
        self._trio_task = functools.partial(getattr, trio._core._run.GLOBAL_RUN_CONTEXT, "task", None)
        self._on_trio(self._trio_task)
        after(trio._core._run, "setup_runner", self._add_instruments)

    def _add_instruments(self, runner: Any, *_: object) -> None:
        for instrument in self._trio_instruments:
            runner.instruments.add_instrument(instrument)

    def follow_wakes(self, woken: Callable[[object], None]) -> None:
        """Only the compiled build can tell by itself that a task has been suspended since it was last seen."""

        def scheduled(handle: object, loop: object, callback: object = None, *_: object) -> None:
            if self.is_recording and issubclass(type(task := task_behind(callback)), asyncio.Task):
                woken(task)

        for_each_loop_class(lambda loop_class: after(loop_class, "call_soon", scheduled))
        self.add_trio_instrument(_TrioWakes(woken))


def _is_of_a_thread_pool(frame: FrameType) -> bool:
    return frame.f_globals is getattr(sys.modules.get("concurrent.futures.thread"), "__dict__", None)


class _TrioSpawns:
    def __init__(self, spawns: Spawns, registry: Registry) -> None:
        self._spawns, self._registry = spawns, registry

    def task_spawned(self, task: Any) -> None:
        try:
            if self._spawns.on_root_task is not None:
                self._spawns.on_root_task(None)
            if self._spawns.on_next_task:
                self._spawns.run_waiting_hooks()
            if self._spawns.is_recording:
                self._registry.spawning(task.coro, sys._getframe(2))
                self._registry.spawned(task, task.coro)
        except Exception as error:
            fault(error)


class _TrioWakes:
    def __init__(self, woken: Callable[[object], None]) -> None:
        self.after_task_step = woken  # not before the next, which could fall between two hooks of the program
