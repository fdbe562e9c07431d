"""Tells tasks, loop callbacks and threads apart.

The record of a task is found by the identity of the real task. A ContextVar would have to be checked against that
anyway, because contexts are copied and shared, and it would show up in the program's own contexts.
"""

import asyncio
import itertools
import sys
import threading
import weakref
from asyncio import _get_running_loop
from collections.abc import Callable
from typing import Any

from awaitsan.backends.stacks import Stack, suspended_frames

CALLBACK = "loop callback"

_numbers = itertools.count(1)
# On 3.11 `current_task` is written in Python, and only looks in this table.
_task_of = asyncio.tasks._current_tasks.get if sys.version_info < (3, 12) else asyncio.current_task  # type: ignore[attr-defined,unused-ignore]
_JOINING = ("wait_for", "_wait", "TaskGroup.__aexit__", "NurseryManager.__aexit__")
_MOST_GATHERED_SEARCHED = 64
_FEW_TASKS = 8


class Actor:
    """A task, a thread, or the callbacks of one loop."""

    task: "weakref.ref[Any] | None" = None
    parent: "Actor | None" = None
    created: Stack = ()
    born_in = 0  # the parent's era at the spawn
    paused_at: Any = None
    clock: Any = None  # only the modes that track ordering set one
    # Windows, which the detector fills in. Most actors have none of these.
    stale: Any = None
    kept: Any = None
    carried: Any = None

    def __init__(self, name: str) -> None:
        self.number = next(_numbers)
        self.name = name
        self.thread = threading.get_ident()
        self.era = 0  # how many awaits it has reached
        self.fresh = 0  # open windows that have crossed no await yet
        self.waiting = 0  # open windows that have crossed one, and overlapped nobody yet
        self.overlapped_in = 0

    def real_task(self) -> Any:
        return self.task() if self.task is not None else None

    def coroutine(self) -> Any:
        task = self.real_task()
        # Not `get_coro()`: on an eager task that has finished, that crashes early releases of 3.12.
        return getattr(task, "_coro", None) or getattr(task, "coro", None)

    def current_name(self) -> str:
        task = self.real_task()
        if task is not None:
            self.name = task.get_name() if hasattr(task, "get_name") else task.name
        return str(self.name)

    def has_finished(self) -> bool:
        coroutine = self.coroutine()
        return self.task is not None and getattr(coroutine, "cr_frame", coroutine) is None

    def is_awaited_by(self, parent: "Actor") -> bool:
        """Whether `parent` started this task, and is now waiting for it to end."""
        if self.parent is not parent or self.task is None:
            return False
        task, waiter = self.task(), getattr(parent.real_task(), "_fut_waiter", None)
        gathered = getattr(waiter, "_children", None)
        if gathered is not None:
            return task in gathered if len(gathered) <= _MOST_GATHERED_SEARCHED else True
        if waiter is task:
            return True
        names = [frame.f_code.co_qualname for frame in suspended_frames(parent.coroutine())]
        just_started = parent.era <= self.born_in + 1
        return any(name in _JOINING and (just_started or "__aexit__" in name) for name in names)


class Tally:
    """How much a run has proved."""

    __slots__ = ("crossed", "overlapped", "last", "before_last")

    def __init__(self) -> None:
        self.crossed = 0
        self.overlapped = 0
        self.last = self.before_last = Actor("nobody")

    def count_overlap(self, actor: Actor) -> None:
        self.overlapped += actor.waiting
        actor.waiting = 0
        actor.overlapped_in = actor.era

    def has_rival(self, actor: Actor) -> bool:
        """Whether the task that ran before this one is still under way, as one that waits for a lock is."""
        rival = self.before_last
        is_family = rival is actor.parent or (actor.parent is not None and rival is actor.parent.parent)
        return rival.task is not None and rival is not actor and not is_family and not rival.has_finished()


class _TaskRef(weakref.ref):  # type: ignore[type-arg]
    __slots__ = ("address",)
    address: int


class Finders:
    """The parts of `current` that other back ends plug in."""

    __slots__ = ("trio_task", "outsider", "on_new_task")

    def __init__(self) -> None:
        self.trio_task: Callable[[], object] | None = None
        self.outsider: Callable[[bool], Actor] = thread_actor
        self.on_new_task: Callable[[Actor], None] | None = None


_tasks: dict[int, Actor] = {}
_threads = threading.local()
# Spawns whose task may start before its constructor returns, by the address of the coroutine.
expected: dict[int, tuple[Actor, int, Stack]] = {}


def thread_actor(in_loop: bool) -> Actor:
    """Callbacks never suspend, so they hold no windows, and one record serves all those of a thread."""
    role = "callbacks" if in_loop else "thread"
    actor: Actor | None = _threads.__dict__.get(role)
    if actor is None:
        actor = _threads.__dict__[role] = Actor(outsider_name(in_loop))
    return actor


def outsider_name(in_loop: bool) -> str:
    thread = threading._active.get(threading.get_ident())  # type: ignore[attr-defined]
    return CALLBACK if in_loop else f"thread {thread.name}" if thread else "thread"


tally = Tally()
finders = Finders()


def current() -> Actor:
    loop = _get_running_loop()
    task: object = None if loop is None else _task_of(loop)
    if task is None and finders.trio_task is not None:
        task = finders.trio_task()
    actor = finders.outsider(loop is not None) if task is None else _tasks.get(id(task)) or actor_of(task)
    if actor is not tally.last:
        last = tally.before_last = tally.last
        tally.last = actor
        if last.waiting:
            tally.count_overlap(last)
    return actor


def is_crowded() -> bool:
    return len(_tasks) > _FEW_TASKS


def known_actor(task: object) -> Actor | None:
    return _tasks.get(id(task))


def actor_of(task: Any) -> Actor:
    actor = _tasks.get(id(task))
    if actor is None:
        actor = _tasks[id(task)] = Actor("task")
        actor.task = reference = _TaskRef(task, _retire)
        reference.address = id(task)
        if expected and (spawn := expected.pop(id(actor.coroutine()), None)):
            actor.parent, actor.born_in, actor.created = spawn
        if finders.on_new_task is not None:
            finders.on_new_task(actor)
    return actor


def _retire(reference: _TaskRef, tasks: dict[int, Actor] = _tasks) -> None:
    actor = tasks.pop(reference.address, None)
    if actor is not None:
        actor.parent = None
        kept, actor.kept = actor.kept, None
        for window in list(kept or ()):
            window.close()
