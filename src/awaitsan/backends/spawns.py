"""Notes who starts each task, and where, on asyncio, uvloop and trio."""

import functools
import sys
from asyncio import _get_running_loop
from collections.abc import Callable
from types import FrameType
from typing import Any

from awaitsan.backends import actors
from awaitsan.backends.patching import for_each_loop_class, when_imported
from awaitsan.backends.stacks import capture
from awaitsan.faults import fault, hide_own_frame

_CREATION_DEPTH = 8
_MOST_EXPECTED = 1024


class Spawns:
    __slots__ = ("recording", "installed", "on_next_task", "on_loop_start", "on_spawn", "trio_instruments")

    def __init__(self) -> None:
        self.recording = False
        self.installed = False
        self.on_next_task: list[Callable[[], None]] = []  # each is called once
        # Gets the loop's first coroutine, if that exists already, and returns the one to run.
        self.on_loop_start: Callable[[Any], Any] | None = None
        self.on_spawn: Callable[[actors.Actor], None] | None = None
        self.trio_instruments: list[object] = []


spawns = Spawns()


def install() -> None:
    if not spawns.installed:
        spawns.installed = True
        # A task factory would be simpler, but a loop has only one, and anyio acts on which one it finds.
        for_each_loop_class(_patch_create_task)
        when_imported("trio", _patch_trio)
        add_trio_instrument(_TrioSpawns())


def expect(coroutine: object, frame: FrameType | None) -> None:
    """The running actor is about to make a task of this coroutine."""
    parent = actors.current()
    if len(actors.expected) > _MOST_EXPECTED:
        actors.expected.clear()
    actors.expected[id(coroutine)] = parent, parent.era, capture(frame, _CREATION_DEPTH)
    if spawns.on_spawn is not None:
        spawns.on_spawn(parent)


def _adopt(task: object, coroutine: object) -> None:
    """The task may have its record already, from a probe or a hook that ran while it was being made."""
    if spawn := actors.expected.pop(id(coroutine), None):
        actor = actors.actor_of(task)
        actor.parent, actor.born_in, actor.created = spawn


def _run_waiting_hooks() -> None:
    while spawns.on_next_task:
        spawns.on_next_task.pop()()


def _patch_create_task(loop_class: Any) -> None:
    original = loop_class.create_task

    @functools.wraps(original)
    def create_task(self: Any, coro: Any, *arguments: Any, **options: Any) -> Any:
        try:
            if spawns.on_loop_start is not None and _get_running_loop() is None:
                coro = spawns.on_loop_start(coro)
            if spawns.on_next_task:
                _run_waiting_hooks()
            if spawns.recording:
                expect(coro, sys._getframe(1))
        except Exception as error:
            fault(error)
        try:
            task = original(self, coro, *arguments, **options)
        except BaseException as error:
            actors.expected.pop(id(coro), None)
            hide_own_frame(error)
            raise
        try:
            if actors.expected:
                _adopt(task, coro)
            if origin := getattr(task, "_source_traceback", None):
                origin[:] = [entry for entry in origin if entry.filename != __file__]
        except Exception as error:
            fault(error)
        return task

    loop_class.create_task = create_task


class _TrioSpawns:
    def before_run(self) -> None:
        try:
            if spawns.on_loop_start is not None:
                spawns.on_loop_start(None)
        except Exception as error:
            fault(error)

    def task_spawned(self, task: object) -> None:
        try:
            if spawns.on_next_task:
                _run_waiting_hooks()
            if spawns.recording:
                expect(task.coro, sys._getframe(1))  # type: ignore[attr-defined]
                _adopt(task, task.coro)  # type: ignore[attr-defined]
        except Exception as error:
            fault(error)


def add_trio_instrument(instrument: object) -> None:
    spawns.trio_instruments.append(instrument)
    if "trio" in sys.modules and actors.finders.trio_task and actors.finders.trio_task():
        sys.modules["trio"].lowlevel.add_instrument(instrument)


def _patch_trio(trio: Any) -> None:
    core = trio._core._run
    running = core.GLOBAL_RUN_CONTEXT
    # The public `current_task` raises outside a task, which costs twenty times as much.
    actors.finders.trio_task = functools.partial(getattr, running, "task", None)
    original = core.setup_runner

    @functools.wraps(original)
    def setup_runner(*arguments: Any, **options: Any) -> Any:
        try:
            runner = original(*arguments, **options)
        except BaseException as error:
            hide_own_frame(error)
            raise
        for instrument in spawns.trio_instruments:
            runner.instruments.add_instrument(instrument)
        return runner

    core.setup_runner = setup_runner
