"""Keeps every actor's clock up to date as tasks, callbacks and threads start, wake and join."""

import asyncio
import threading
import weakref
from _thread import get_ident
from asyncio import Future, _get_running_loop
from collections.abc import Callable
from contextvars import Context, ContextVar
from functools import partial
from types import CodeType, CoroutineType, FrameType
from typing import Any, Final, final

from awaitsan.backends import joins, scheduling
from awaitsan.backends.scheduling import IsOver
from awaitsan.backends.sockets import Route
from awaitsan.ordering.clocks import ActorClock, Channel, Clock, clock_of
from awaitsan.watching.actors import Roster
from awaitsan.watching.calls import Calls
from awaitsan.watching.keys import takes_weak_references
from awaitsan.watching.native import address_of
from awaitsan.watching.records import Actor, Link
from awaitsan.watching.sites import function_in

_MOST_CHANNELS: Final = 50_000
_MOST_ROUTES: Final = 4096
_MOST_JOBS: Final = 64
_NEVER_JOIN = frozenset({"sleep", "checkpoint", "acquire", "start"})
_WAIT_FOR = asyncio.wait_for.__code__


@final
class Origin:
    """Who asked for the code that runs in a copy of this context, or on a new thread."""

    sender: Actor
    moment: Clock
    created: Link | None
    job: Actor | None

    def __init__(self, sender: Actor, moment: Clock) -> None:
        self.sender, self.moment = sender, moment
        self.created = self.job = None


@final
class Tracker:
    is_listening: bool
    hold: Callable[[Actor, Any], IsOver | None] | None  # may hold a task back as it wakes
    on_timer: Callable[[object, object], None] | None
    roster: Roster
    calls: Calls
    _origin: ContextVar[Origin | None]
    _channels: dict[int, Channel]
    _routes: dict[Route, Clock]  # what has been sent over each connection, in each direction
    _threads: threading.local

    def __init__(self, calls: Calls) -> None:
        self.is_listening, self.hold, self.on_timer = False, None, None
        self.calls, self.roster = calls, calls.roster
        self._origin = ContextVar("awaitsan.origin", default=None)
        self._channels, self._routes, self._threads = {}, {}, threading.local()

    # Primitives.

    def channel(self, primitive: object) -> Channel:
        channels, address = self._channels, address_of(primitive)
        channel: Channel | None = channels.get(address)
        if channel is None:
            if len(channels) > _MOST_CHANNELS:
                channels.pop(next(iter(channels)), None)
            channel = channels[address] = Channel()
            if takes_weak_references(primitive):
                channel.reference = weakref.ref(primitive, partial(channels.pop, address))
        return channel

    def receive_from_future(self, clock: Clock, future: Any) -> None:
        finished = self.roster.known(future)
        channel: Channel | None = self._channels.get(address_of(future))
        if finished is not None and future.done():
            clock_of(finished).may_join = True
            clock_of(finished).resume()
            clock.absorb(clock_of(finished))
        elif channel is not None:
            clock.absorb(channel)
        if type(future) is not Future and issubclass(type(future), Future) and future.done():
            for child in joins.gathered_by(future):
                self.receive_from_future(clock, child)

    def awaiting(self, actor: Actor, awaited: Any) -> None:
        """A future that is already done wakes nobody, so its edge is taken here."""
        clock = clock_of(actor)
        clock.resume()
        self.publish(actor)
        if type(awaited) is CoroutineType:
            clock.may_join = awaited.cr_code.co_name not in _NEVER_JOIN
            if awaited.cr_code is not _WAIT_FOR or awaited.cr_frame is None:
                return
            awaited = awaited.cr_frame.f_locals.get("fut")
        if issubclass(type(awaited), Future):
            clock.may_join = True
            for future in [awaited, *joins.gathered_by(awaited)]:
                if future.done():
                    self.receive_from_future(clock, future)

    # Who is running.

    def publish(self, actor: Actor) -> None:
        clock = clock_of(actor)
        clock.join_so_far()
        self.roster.put_in_context(self._origin, Origin(actor, clock.moment()))

    def new_task(self, actor: Actor) -> None:
        self._threads.ran_task = True
        origin: Origin | None = self._origin.get()
        if actor.parent is not None:
            clock_of(actor).absorb(clock_of(actor.parent))
        elif origin is not None:
            clock_of(actor).absorb(origin.moment)

    def outsider(self, in_loop: bool) -> Actor:
        """The actor for code outside any task: each callback and each job gets its own."""
        state = self._threads.__dict__
        actor: Actor | None = None if in_loop else state.get("job")
        if actor is not None:
            return actor
        origin: Origin | None = self._origin.get()
        if origin is not None and origin.job is origin.sender and origin.sender.thread == get_ident():
            actor = origin.sender if origin.sender.is_worker != in_loop else None
        if actor is None and not in_loop and (origin is None or origin.sender.thread == get_ident()):
            return self._base_actor(state)
        if actor is None:
            actor = self._new_outsider(in_loop, origin)
        posted: Channel | None = self._channels.get(address_of(_get_running_loop()))
        if posted is not None:
            clock_of(actor).absorb(posted)
        return actor

    def _new_outsider(self, in_loop: bool, origin: Origin | None) -> Actor:
        actor = self.roster.new_outsider(in_loop)
        clock = clock_of(actor)
        if origin is None:
            clock.follow_up_to(self.roster.next_tick())  # nothing says who registered it
        else:
            clock.absorb(origin.moment)
            if not in_loop:
                self.roster.adopt(actor, origin.sender, None)
                senders = clock_of(origin.sender)
                senders.jobs = [*senders.jobs[-_MOST_JOBS:], clock]
        self._keep_in_context(actor)
        return actor

    def _keep_in_context(self, actor: Actor) -> None:
        origin = Origin(actor, clock_of(actor).moment())
        origin.job = actor
        self.roster.put_in_context(self._origin, origin)

    def _base_actor(self, state: dict[str, Any]) -> Actor:
        actor: Actor | None = state.get("base")
        if actor is None:
            actor = state["base"] = self.roster.new_outsider(False)
            fork: Origin | None = scheduling.fork_of_this_thread()  # type: ignore[assignment]
            if fork is None:
                clock_of(actor).follow_up_to(self.roster.next_tick())
            else:
                fork.job, actor.created = actor, fork.created
                clock_of(actor).absorb(fork.moment)
        if state.pop("ran_task", False):
            clock_of(actor).follow_up_to(self.roster.next_tick())  # its loop has returned, after all that ran in it
        return actor

    def _running(self) -> Actor | None:
        is_nobody = self.roster.trio_task is not None and scheduling.is_between_trio_tasks()
        return None if is_nobody else self.roster.running()

    def _pass_on(self, actor: Actor) -> None:
        """What runs in a copy of this context comes after all that the actor has done so far."""
        origin: Origin | None = self._origin.get()
        if origin is not None and origin.job is actor:
            self._keep_in_context(actor)
        else:
            self.publish(actor)

    # The scheduler's events.

    def task_woken(self, task: Any, cause: Any) -> IsOver | None:
        waker, actor = self._running(), self.roster.actor_of(task)
        clock = clock_of(actor)
        if actor.thread == get_ident():
            self._threads.ran_task = True
        if waker is not None and waker is not actor:
            clock_of(waker).join_so_far()
            clock.absorb(clock_of(waker))
        if cause is not None:
            self._completed(cause, waker)
            self.receive_from_future(clock, cause)
        clock.woken_in = actor.era
        if self.hold is None or not isinstance(task, asyncio.Task) or (cause is not None and cause.cancelled()):
            return None
        return self.hold(actor, task)

    def _completed(self, future: object, completer: Actor | None) -> None:
        if completer is not None and self.roster.known(future) is None:
            self.channel(future).absorb(clock_of(completer))

    def callback_scheduled(self, cause: Any, context: Context | None) -> None:
        actor = self._running()
        if actor is None:
            return
        if context is None:
            self._pass_on(actor)
        elif cause is not None:
            # A done callback. This is how `gather`, `wait` and task groups learn of their children. Only the last one
            # wakes the parent, so it has to speak for those before it.
            merged = Clock(0)
            merged.absorb(clock_of(actor))
            self._completed(cause, actor)
            self.receive_from_future(merged, cause)
            origin: Origin | None = context.get(self._origin)
            if origin is not None:
                merged.absorb(origin.moment)
                merged.absorb(clock_of(origin.sender).child_finished(merged))
            try:
                context.run(self._origin.set, Origin(actor if origin is None else origin.sender, merged))
            except RuntimeError:
                pass  # the context is the running one

    def callback_sent(self, loop: object, context: Context | None) -> None:
        actor = self._running()
        if actor is not None and context is None:
            self._pass_on(actor)
        elif actor is not None:
            # To enter that context here could keep the loop out of it. So all later callbacks count as following.
            self.channel(loop).absorb(clock_of(actor))

    def timer_set(self, callback: object, handle: object) -> None:
        if self.on_timer is not None:
            self.on_timer(callback, handle)

    def task_joined(self, parent: object, child: object) -> None:
        finished = self.roster.known(child)
        if finished is not None:
            clock_of(finished).may_join = True
            clock_of(finished).resume()
            clock_of(self.roster.actor_of(parent)).child_finished(clock_of(finished))

    def data_sent(self, route: Route) -> None:
        sender = self._running() if self.is_listening else None
        if sender is not None:
            if len(self._routes) > _MOST_ROUTES:
                self._routes.pop(next(iter(self._routes)), None)
            sent: Clock = self._routes.get(route) or self._routes.setdefault(route, Clock(0))
            sent.absorb(clock_of(sender))

    def data_received(self, route: Route) -> None:
        sent: Clock | None = self._routes.get(route) if self.is_listening else None
        receiver = None if sent is None else self._running()
        if sent is not None and receiver is not None:
            clock_of(receiver).absorb(sent)

    def result_set(self, future: object) -> None:
        self._completed(future, self._running())

    def result_taken(self, future: object) -> None:
        channel: Channel | None = self._channels.get(address_of(future))
        receiver = self._running()
        if channel is not None and receiver is not None:
            clock_of(receiver).absorb(channel)

    def result_copied(self, source: object, destination: object, awaiter: CodeType | None) -> None:
        """It orders whoever awaits the copy. Unwatched code, such as `to_thread`, is taken to do that at once."""
        channel: Channel | None = self._channels.get(address_of(source))
        if channel is not None:
            self.channel(destination).absorb(channel)
            if awaiter is None or function_in(awaiter) is None:
                self.result_taken(source)

    def fork(self, frame: FrameType) -> object:
        actor = self.roster.running()
        clock: ActorClock = clock_of(actor)
        clock.join_so_far()
        fork = Origin(actor, clock.moment())
        fork.created = self.calls.stack_from(frame, False, actor)
        return fork

    def job_started(self, given: Any) -> None:
        fork: Origin | None = given
        if fork is not None:
            fork.job = self._threads.job = job = self.roster.new_outsider(False)
            self.roster.adopt(job, fork.sender, fork.created)
            clock_of(job).absorb(fork.moment)
            self.roster.look_again()

    def job_ended(self, given: Any) -> None:
        # The job stays this thread's actor while it completes its future. Joining the thread joins the job.
        fork: Origin | None = given
        if fork is not None and fork.job is not None:
            clock_of(self._base_actor(self._threads.__dict__)).absorb(clock_of(fork.job))
            fork.job.retire()

    def job_joined(self, given: Any) -> None:
        fork: Origin | None = given
        if fork is not None and fork.job is not None:
            clock_of(self.roster.running()).absorb(clock_of(fork.job))
