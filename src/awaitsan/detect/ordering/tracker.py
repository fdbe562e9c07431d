"""Keeps every actor's clock up to date as tasks, callbacks and threads start, wake and join."""

import asyncio
import threading
import weakref
from contextlib import suppress
from contextvars import Context, ContextVar
from types import CoroutineType
from typing import Any

from awaitsan.backends import actors, scheduling
from awaitsan.backends.actors import Actor, actor_of, current
from awaitsan.backends.sockets import Route
from awaitsan.backends.stacks import Stack, capture
from awaitsan.detect.live import live, next_tick
from awaitsan.detect.ordering.clocks import Clock, Stamp, clock_of
from awaitsan.detect.patience import patience
from awaitsan.detect.table import Window
from awaitsan.detect.values import weak_offset

# Loops and `to_thread` copy the context for the code that they run later. So this tells that code who asked for it.
_origin: ContextVar[tuple["weakref.ref[Actor]", Stamp, Actor | None] | None] = ContextVar("awaitsan", default=None)
_MOST_CHANNELS = 50_000
_MOST_ROUTES = 4096
_MOST_JOBS = 64


class Channel(Clock):
    """What has been sent through one primitive."""

    capacity: float = 0
    holders = 0
    ref: Any = None


class _Fork:
    def __init__(self, stamp: Stamp, created: Stack) -> None:
        self.stamp = stamp
        self.created = created
        self.actor: Actor | None = None


class Tracker:
    def __init__(self) -> None:
        self._channels: dict[int, Channel] = {}
        self._routes: dict[Route, Clock] = {}  # what has been sent over each connection, in each direction
        self._threads = threading.local()

    # Windows.

    def opened(self, window: Window) -> None:
        clock = clock_of(window.actor)
        # A trio instrument runs in a task's name, but outside its coroutine, where nothing can suspend.
        if window.era < 0 or getattr(window.actor.coroutine(), "cr_running", True):
            clock.open[window] = None
        window.holds = clock.holds

    def closed(self, window: Window) -> None:
        clock_of(window.actor).open.pop(window, None)

    # Primitives.

    def channel(self, primitive: object) -> Channel:
        channels, address = self._channels, id(primitive)
        channel = channels.get(address)
        if channel is None:
            if len(channels) > _MOST_CHANNELS:
                channels.pop(next(iter(channels)), None)
            channel = channels[address] = Channel()
            if weak_offset(type(primitive)):
                channel.ref = weakref.ref(primitive, lambda _: channels.pop(address, None))
        return channel

    def receive_from_future(self, clock: Clock, future: Any) -> None:
        if (finished := actors.known_actor(future)) is not None:
            if future.done():
                clock_of(finished).resume()
                clock.absorb(clock_of(finished))
        elif (channel := self._channels.get(id(future))) is not None:
            clock.absorb(channel)
        if issubclass(type(future), asyncio.Future) and future.done():
            for child in getattr(future, "_children", None) or ():
                self.receive_from_future(clock, child)

    def awaiting(self, actor: Actor, awaited: Any) -> None:
        """A future that is already done wakes nobody, so its edge is taken here."""
        self._threads.ran_task = True
        clock = clock_of(actor)
        if clock.may_join:
            clock.resume()
        self.publish(actor)
        clock.may_join = _could_join(awaited)
        if type(awaited) is CoroutineType and awaited.cr_code is asyncio.wait_for.__code__ and awaited.cr_frame:
            awaited = awaited.cr_frame.f_locals.get("fut")
        if issubclass(type(awaited), asyncio.Future):
            if awaited.done():
                self.receive_from_future(clock, awaited)
            for child in getattr(awaited, "_children", None) or ():
                if child.done():
                    self.receive_from_future(clock, child)

    # Who is running.

    def publish(self, actor: Actor) -> None:
        clock = clock_of(actor)
        if clock.may_join:
            clock.join_so_far()
        # A callback's record lives in its context. A task's must not: it would outlive the task there.
        _origin.set((weakref.ref(actor), clock.stamp(), actor if actor.task is None else None))

    def new_task(self, actor: Actor) -> None:
        self._threads.ran_task = True
        if actor.parent is not None:
            clock_of(actor).absorb(clock_of(actor.parent))
        elif (origin := _origin.get()) is not None:
            clock_of(actor).absorb(origin[1])

    def outsider(self, in_loop: bool) -> Actor:
        """The actor for code outside any task: each callback and each job gets its own."""
        state = self._threads.__dict__
        if not in_loop and (job := state.get("job")) is not None:
            return job  # type: ignore[no-any-return]
        origin = _origin.get()
        sender = origin[0]() if origin is not None else None
        if sender is not None and sender.task is None and sender.thread == threading.get_ident():
            if (sender.name == actors.CALLBACK) == in_loop and sender is not state.get("base"):
                return sender
        if not in_loop and (origin is None or origin[2] is not None or state.get("ran_task")):
            return self._base_actor(state)
        actor = Actor(actors.outsider_name(in_loop))
        clock = clock_of(actor)
        if origin is not None:
            clock.absorb(origin[1])
        else:
            clock.follow_up_to(next_tick())  # nothing says who registered it
        if not in_loop and sender is not None:
            jobs = clock_of(sender).jobs
            jobs[:] = [*jobs[-_MOST_JOBS:], clock]
        self.publish(actor)
        return actor

    def _base_actor(self, state: dict[str, Any]) -> Actor:
        actor: Actor | None = state.get("base")
        if actor is None:
            actor = state["base"] = Actor(actors.outsider_name(False))
            fork = scheduling.fork_of_this_thread()
            if isinstance(fork, _Fork):
                fork.actor, actor.created = actor, fork.created
                clock_of(actor).absorb(fork.stamp)
            else:
                clock_of(actor).follow_up_to(next_tick())
        if state.get("ran_task"):
            state["ran_task"] = False
            clock_of(actor).follow_up_to(next_tick())  # its loop has returned, and so follows all that ran in it
        return actor

    def note_task_access(self) -> None:
        self._threads.ran_task = True

    # The scheduler's events.

    def task_woken(self, task: Any, cause: Any) -> float:
        if not live.on:
            return 0
        waker, actor = scheduling.running_actor(), actor_of(task)
        clock = clock_of(actor)
        if waker is not None and waker is not actor:
            wakers = clock_of(waker)
            if wakers.may_join:
                wakers.join_so_far()
            clock.absorb(wakers)
        if cause is not None:
            self._completed(cause, waker)
            self.receive_from_future(clock, cause)
        clock.woken_in = actor.era
        if live.history is not None and live.history.predicts:
            live.history.expose(clock.open)
            parent = actor.parent
            if patience.warming_up and parent is not None and clock_of(parent).open and actor.is_awaited_by(parent):
                live.history.expose(clock_of(parent).open)  # this task's writes count as its own
        if live.provoker is None or not isinstance(task, asyncio.Task) or (cause is not None and cause.cancelled()):
            return 0
        delay: float = live.provoker.delay_on_asyncio(actor, task)
        return delay

    def _completed(self, future: object, completer: Actor | None) -> None:
        if completer is not None and actors.known_actor(future) is None:
            self.channel(future).absorb(clock_of(completer))

    def callback_scheduled(self, cause: Any, context: Context | None) -> None:
        actor = scheduling.running_actor() if live.on else None
        if actor is None:
            return
        if context is None:
            self.publish(actor)
            return
        # A done callback. This is how `gather`, `wait` and task groups learn of their children. Only the last one
        # wakes the parent, so it has to speak for those before it.
        merged = Clock()
        merged.absorb(clock_of(actor))
        if cause is not None:
            self._completed(cause, actor)
            self.receive_from_future(merged, cause)
        if (origin := context.get(_origin)) is not None:
            merged.absorb(origin[1])
            if cause is not None and (registrant := origin[0]()) is not None:
                merged.absorb(clock_of(registrant).child_finished(merged))
        if cause is not None:
            with suppress(RuntimeError):  # the context is the running one
                context.run(_origin.set, (origin[0] if origin else weakref.ref(actor), merged.stamp(), None))

    def timer_set(self, callback: object, handle: object) -> None:
        if live.provoker is not None:
            live.provoker.timer_set(callback, handle)

    def task_joined(self, parent: object, child: object) -> None:
        if (finished := actors.known_actor(child)) is not None:
            clock_of(finished).resume()
            clock_of(actor_of(parent)).child_finished(clock_of(finished))

    def data_sent(self, route: Route) -> None:
        if live.tracker and live.on and (sender := scheduling.running_actor()) is not None:
            if len(self._routes) > _MOST_ROUTES:
                self._routes.pop(next(iter(self._routes)), None)
            (self._routes.get(route) or self._routes.setdefault(route, Clock())).absorb(clock_of(sender))

    def data_received(self, route: Route) -> None:
        sent = self._routes.get(route) if live.tracker else None
        if sent is not None and (receiver := scheduling.running_actor()) is not None:
            clock_of(receiver).absorb(sent)

    def fork(self, frame: Any) -> _Fork:
        clock = clock_of(current())
        if clock.may_join:
            clock.join_so_far()
        return _Fork(clock.stamp(), capture(frame))

    def job_started(self, fork: _Fork | None) -> None:
        if fork is not None:
            fork.actor = self._threads.job = Actor(actors.outsider_name(False))
            fork.actor.created = fork.created
            clock_of(fork.actor).absorb(fork.stamp)

    def job_ended(self, fork: _Fork | None) -> None:
        # The job stays this thread's actor while it completes its future. Joining the thread joins the job.
        if fork is not None and fork.actor is not None:
            clock_of(self._base_actor(self._threads.__dict__)).absorb(clock_of(fork.actor))

    def job_joined(self, fork: _Fork | None) -> None:
        if fork is not None and fork.actor is not None:
            clock_of(current()).absorb(clock_of(fork.actor))


def _could_join(awaited: Any) -> bool:
    if type(awaited) is not CoroutineType:
        return issubclass(type(awaited), asyncio.Future)
    return awaited.cr_code.co_name not in ("sleep", "checkpoint", "acquire", "start")


tracker = Tracker()
