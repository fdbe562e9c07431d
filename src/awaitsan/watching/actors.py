"""Tells which actor is running.

An actor lives in a ContextVar, so that a helper task or a thread can tell whom it works for. Contexts are copied and
shared, so the record found there is checked against the real task.
"""

import threading
import weakref
from _thread import get_ident
from asyncio import _get_running_loop, current_task
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from typing import Any, Final, final

from awaitsan.backends import tasks
from awaitsan.backends.requests import Request, serving
from awaitsan.backends.tasks import TASK_OF_LOOP
from awaitsan.watching.native import Table, address_of, step_version, thread_version, value_in
from awaitsan.watching.records import Access, Actor, Link

_MOST_ANCESTORS: Final = 16
_MOST_EXPECTED: Final = 1024
_MOST_THREADS: Final = 1024

Remains = tuple[list[object], dict[object, object]]  # a thread's operands, and what it last put in its context


class TaskReference(weakref.ref[object]):
    __slots__ = ("address",)
    address: int


@final
class Lane:
    """One thread."""

    actor: Actor  # the latest to run on it
    version: int
    own: Actor
    job: Actor | None  # its latest, if an executor was given that by a task that awaits it
    submitter: Actor | None  # the task that gave an executor its latest job
    callbacks: Actor  # they never suspend, so one record serves them all
    guest: Actor | None  # the latest other actor that is no task
    operands: list[object]  # that a probe has seen, on their way back to the expression

    def __init__(self, own: Actor, callbacks: Actor, operands: list[object]) -> None:
        self.actor = self.own = own
        self.callbacks = callbacks
        self.job = self.guest = self.submitter = None
        self.version = 0
        self.operands = operands

    def __del__(self) -> None:
        """Its thread has ended."""
        actor: Actor | None
        for actor in (self.own, self.job, self.callbacks, self.guest):
            if actor is not None:
                actor.retire()

    def receive(self, actor: Actor) -> None:
        """Nothing else says when a job or a callback has ended."""
        if actor is not self.guest and actor is not self.own and actor is not self.callbacks:
            if self.guest is not None:
                self.guest.retire()
            self.guest = actor


@final
class Roster:
    is_on: bool
    tick: int
    epoch: int  # the tick of the latest reset
    on_since: int  # and of the latest at which watching was off
    variable: ContextVar[Actor | None]
    registration: ContextVar[Access | None]  # of the latest callback
    trio_task: Callable[[], object] | None
    # The ordering modes give each callback and each job an actor of its own.
    outsider: Callable[[bool], Actor] | None
    on_new_task: Callable[[Actor], None] | None
    on_spawn: Callable[[Actor], None] | None
    _has_routes: bool
    _tasks: Table[Actor]
    _expected: dict[int, tuple[Actor, Link | None]]  # spawns, by the address of the coroutine
    _threads: threading.local
    _of_threads: dict[int, Remains]
    _actor: Actor | None
    _step_version: int
    _lane: Lane | None
    _thread_version: int

    def __init__(self) -> None:
        self.is_on = self._has_routes = False
        self.tick = self.epoch = self.on_since = 0
        self.variable = ContextVar("awaitsan", default=None)
        self.registration = ContextVar("awaitsan.registration", default=None)
        self.trio_task = self.outsider = self.on_new_task = self.on_spawn = self._actor = self._lane = None
        self._tasks, self._expected = Table(), {}
        self._threads, self._of_threads = threading.local(), {}
        self._step_version = self._thread_version = -1

    def next_tick(self) -> int:
        self.tick += 1
        return self.tick

    def running(self) -> Actor:
        if step_version() == self._step_version and self._actor is not None:
            return self._actor
        return self._look_up()

    def look_again(self) -> None:
        """The actor has changed in the middle of a step."""
        self._step_version = -1

    def lane(self) -> Lane:
        version = thread_version()
        if version == self._thread_version and self._lane is not None:
            return self._lane
        try:
            lane: Lane = self._threads.lane
        except AttributeError:
            lane = self._threads.lane = Lane(self.new_outsider(False), self.new_outsider(True), self._remains()[0])
        if version:
            self._lane, self._thread_version = lane, version
        return lane

    def _remains(self) -> Remains:
        """Finalizers still run watched code after a thread has lost its locals and its context."""
        remains = self._of_threads.get(get_ident())
        if remains is None:
            if len(self._of_threads) > _MOST_THREADS:
                self._of_threads = {}
            # A list that stays over half full is never reallocated.
            remains = self._of_threads.setdefault(get_ident(), ([None] * 9, {}))
        return remains

    def put_in_context(self, variable: ContextVar[Any], value: object) -> None:
        """When a thread ends, CPython frees its context, and forgets that each variable has cached its value.

        A finalizer that then makes a new context would find those, so ours stay alive, and the program's are voided.
        """
        if _get_running_loop() is None:
            self._remains()[1][variable] = value
            if not copy_context():
                Context().run(int)
        variable.set(value)

    def _look_up(self) -> Actor:
        version: int = step_version()
        lane: Lane = self.lane()
        actor: Actor | None = self._confirmed_by_context(lane) if version else None
        if actor is None:
            actor = self._ask_the_runtime(lane)
        if actor is not lane.actor or actor.is_woken or version != lane.version:
            actor.step, actor.is_woken, actor.left = self.next_tick(), False, None
            lane.actor, lane.version = actor, version
            if self._has_routes:  # asgiref routes on a thread, and copies the variable back
                actor.request = value_in(serving) or (actor.request if actor.is_task else None)
        if actor.epoch != self.epoch:
            if actor.epoch < self.on_since:
                actor.forget_calls(self.epoch)
            actor.begin_epoch(self.epoch)
        if version:
            self._actor, self._step_version = actor, version
        return actor

    def _confirmed_by_context(self, lane: Lane) -> Actor | None:
        """The context's actor, if its task is the one that is running in the whole process. That spares two calls."""
        running: dict[object, object] | None = TASK_OF_LOOP
        actor: Actor | None = value_in(self.variable) if running is not None and len(running) == 1 else None
        if running is not None and actor is not None and actor.thread == lane.own.thread:
            for task in running.values():
                if address_of(task) == actor.task_address:
                    return actor
        return None

    def _ask_the_runtime(self, lane: Lane) -> Actor:
        loop = _get_running_loop()
        running: dict[object, object] | None = TASK_OF_LOOP
        task = None if loop is None else current_task(loop) if running is None else running.get(loop)
        if task is None and self.trio_task is not None:
            task = self.trio_task()
            # trio still names it after its step. Only the ordering modes want that, for whom its end wakes.
            if task is not None and self.outsider is None and tasks.is_running(task) is False:
                task = None
        actor: Actor = lane.actor
        if task is not None:
            return actor if actor.task_address == address_of(task) else self._in_context(task)
        in_loop: bool = loop is not None
        actor = self._outside_tasks(lane, in_loop) if self.outsider is None else self.outsider(in_loop)
        lane.receive(actor)
        return actor

    def _in_context(self, task: object) -> Actor:
        actor: Actor | None = value_in(self.variable)
        if actor is not None and actor.task_address == address_of(task):
            return actor
        actor = self.actor_of(task)
        self.variable.set(actor)
        return actor

    def _outside_tasks(self, lane: Lane, in_loop: bool) -> Actor:
        if in_loop:
            return lane.callbacks
        found: Actor | None = self.variable.get()
        if lane.job is not None and (found is None or found is lane.job.parent):
            return lane.job
        if found is None or not lane.own.is_worker:
            return lane.own
        if found.thread == lane.own.thread:
            return lane.own if found.is_task else found
        # A job, in a copy of the context of the task that it works for.
        job = self._new_job(lane, found, None)
        self.variable.set(job)
        return job

    def _new_job(self, lane: Lane, parent: Actor, created: Link | None) -> Actor:
        job = self.new_outsider(False)
        self.adopt(job, parent, created)
        job.submitter = lane.submitter
        job.begin_epoch(self.epoch)
        if parent.epoch == self.epoch:  # it works on its task's rows
            job.columns = parent.columns
        lane.own.retire()
        return job

    def begin_job(self, submission: Any) -> None:
        """`run_in_executor` copies no context, so its job is told who submitted it, in which step and where."""
        lane: Lane = self.lane()
        if lane.job is not None:
            lane.job.retire()
        lane.job = lane.submitter = None
        if submission is not None and self.outsider is None and lane.own.is_worker:
            lane.submitter, step, created = submission
            if created is not None:
                job: Actor = self._new_job(lane, submission[0], created)
                lane.job, job.born_in = job, step
        self.look_again()

    def new_outsider(self, in_loop: bool) -> Actor:
        actor = Actor(self.next_tick(), tasks.outsider_name(in_loop), get_ident())
        actor.is_worker = not in_loop and not tasks.is_main_thread()
        return actor

    def known(self, task: object) -> Actor | None:
        return self._tasks.get(address_of(task))

    def actor_of(self, task: object) -> Actor:
        actor: Actor | None = self._tasks.get(address_of(task))
        if actor is None:
            actor = Actor(self.next_tick(), "task", get_ident())
            self._tasks.put(address_of(task), actor)
            reference = TaskReference(task, self.task_died)
            actor.task_address = reference.address = address_of(task)
            actor.task, actor.is_task = reference, True
            if self._expected:
                self.spawned(actor, tasks.coroutine_of(task))
            if self.on_new_task is not None:
                self.on_new_task(actor)
        return actor

    def expect(self, coroutine: object, parent: Actor, created: Link | None) -> None:
        """A task is about to be made of this coroutine, and may start before its constructor returns."""
        if len(self._expected) > _MOST_EXPECTED:
            self._expected.clear()
        self._expected[address_of(coroutine)] = parent, created
        if self.on_spawn is not None:
            self.on_spawn(parent)

    def spawned(self, child: Actor | None, coroutine: object) -> None:
        spawn = self._expected.pop(address_of(coroutine), None)
        if spawn is not None and child is not None:
            self.adopt(child, spawn[0], spawn[1])

    def adopt(self, child: Actor, parent: Actor, created: Link | None) -> None:
        child.parent, child.born_in, child.created, child.request = parent, parent.step, created, parent.request
        if parent.is_task or parent.is_worker:
            child.lineage = ((parent.number, self.next_tick()), *parent.lineage[:_MOST_ANCESTORS])
        if parent.is_worker and len(child.lineage) > _MOST_ANCESTORS:
            parent.parent = None  # jobs that each start the next would all be kept. A task lets go when it dies

    def routed(self, request: Request) -> None:
        """A framework may run the handler in a task of its own, below the task that runs the middleware."""
        self._has_routes = True
        actor: Actor | None = self.running() if self.is_on else None
        while actor is not None:
            actor.request = request
            is_helper = actor.parent is not None and tasks.runs_middleware(actor.real_task())
            actor = actor.parent if is_helper else None

    def woken(self, task: object) -> None:
        actor: Actor | None = self.known(task)
        if actor is not None:
            actor.is_woken = True

    def task_died(self, reference: TaskReference) -> None:
        actor: Actor | None = self._tasks.get(reference.address)
        if actor is not None and self._tasks.remove(reference.address, actor):
            actor.task_address, actor.parent = 0, None
            actor.retire()
