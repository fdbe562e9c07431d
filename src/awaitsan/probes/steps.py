"""Probes on the course of a call, and on the ways in which one task starts, tells or waits for another."""

import weakref
from asyncio import Future, Task
from types import MethodType
from typing import Any, final

from awaitsan.backends.primitives import is_lock
from awaitsan.backends.tasks import future_awaited_by
from awaitsan.faults import fault
from awaitsan.plan import FileUse
from awaitsan.probes.mutations import Mutator
from awaitsan.rules.case import UNKNOWN, Marker, Op
from awaitsan.watching.contention import note_asked, note_released
from awaitsan.watching.holders import HANDED
from awaitsan.watching.items import note_any_key_may_be_back
from awaitsan.watching.keys import is_plain_key, takes_weak_references
from awaitsan.watching.layouts import namespace_of
from awaitsan.watching.locations import SETTLED
from awaitsan.watching.native import address_of, class_value, handled_error, program_frame, refers_to
from awaitsan.watching.records import Access, Actor, Box, Call, Location, Stamp
from awaitsan.watching.rounds import note_repetition, release_gathered
from awaitsan.watching.shelves import take_down
from awaitsan.watching.values import is_bound_method
from awaitsan.watching.writes import note_write

_ASKED, _NAMESPACE = Marker("who last asked for it"), Marker("its __dict__")
_READ, _SET, _UPDATE = Op.READ, Op.SET, Op.UPDATE
_STAGE = FileUse.STAGE.value


@final
class StepProbe(Mutator):
    _is_lock: bool  # of the class that was met last

    def enter(self) -> None:
        if self.roster.is_on:
            try:
                if self.is_on():
                    self.locations.tidy()
                    self.watch.calls.enter(self.function, self.roster.running())
            except Exception as error:
                fault(error)

    def exit(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        if self._may_have_a_record():
            self._leave(raised)

    def __neg__(self) -> None:
        """As `exit`, in a `finally`."""
        if self._may_have_a_record():
            self._leave(handled_error())

    def _may_have_a_record(self) -> bool:
        """Between bursts, this spares making a frame object."""
        return self.function.calls_known != 0 or self.roster.is_on

    def _leave(self, raised: BaseException | None) -> None:
        try:
            self.watch.leave(self.function, program_frame(), raised)
        except Exception as error:
            fault(error)

    def caught(self) -> None:
        """A handler that takes any error, and so names none."""
        try:
            if self.is_on():
                self.watch.fail(self.roster.running(), program_frame(), handled_error())
        except Exception as error:
            fault(error)

    def timed_out(self) -> None:
        """A handler that takes a timeout for a failure. For an event, unlike a future, it is often the usual end."""
        try:
            replaced = self.roster.running().replaced if self.is_on() else None
            timeout = handled_error()
            if replaced is not None and replaced[1] is not None and timeout is not None:
                self.watch.judge.note_wait(self.roster.running(), program_frame(), timeout, self.roster.epoch)
        except Exception as error:
            fault(error)

    def repeat(self) -> None:
        try:
            call = self._call()
            if call is not None:
                note_repetition(self.watch.holders, call, self)
        except Exception as error:
            fault(error)

    def drop(self) -> None:
        """A local was rebound, and no other holds what these sources read."""
        stamp: Stamp
        try:
            call = self._call()
            if call is not None and call.stamps is not None:
                take_down(call, self.source.bit)
                for stamp in call.stamps:
                    if stamp.call is call and stamp.source.overlaps(self.source):
                        stamp.is_dropped = True
                release_gathered(self.watch.holders, call, self.source, 0)
        except Exception as error:
            fault(error)

    def satisfied(self, result: Any) -> Any:
        """A wait for a predicate has ended. Only its last run counts, which may have read less than those before."""
        stamp: Stamp
        try:
            call = self._call()
            if call is not None and call.stamps is not None:
                take_down(call, self.source.bit)
                step = self.roster.running().step
                for stamp in call.stamps:
                    if stamp.call is call and stamp.step != step and stamp.source.overlaps(self.source):
                        stamp.release()
        except Exception as error:
            fault(error)
        return result

    def finish(self, value: Any) -> Any:
        """The right side of `x += await f()` is ready, and the store comes next."""
        stamp: Stamp
        try:
            call = self._call()
            if call is not None and call.stamps is not None:
                take_down(call, self.plan.data)
                for stamp in call.stamps:
                    if stamp.is_open and stamp.call is call and not stamp.hops and stamp.source.bit & self.plan.data:
                        if isinstance(stamp.location, Box):
                            self._finish_extension(stamp, stamp.location)
                        else:
                            self._finish_increment(stamp.location)
                        break
        except Exception as error:
            fault(error)
        return value

    def _finish_increment(self, location: Location) -> None:
        """The owner is not at hand, but the stamp of the read knows the location."""
        access = self.watch.access(self, self.roster.running(), _SET, UNKNOWN, UNKNOWN)
        access.is_cumulative = True
        box: Location | None = self.locations.at(location.address, None) if location.is_item else None
        if box is not None:
            access.key = location.key
        note_write(self.watch, access, location, None if box is None else [location, box], None)

    def _finish_extension(self, stamp: Stamp, box: Box) -> None:
        self.watch.holders.note_progress(stamp)
        stamp.close()
        note_any_key_may_be_back(box)
        access = self.watch.access(self, self.roster.running(), _UPDATE, UNKNOWN, UNKNOWN)
        note_write(self.watch, access, box, None if box.shape is None else [box, box.shape], None)
        if type(stamp.seen) is int:
            access.size = stamp.seen  # from before the await, so only for a loop to tell whether anything was added

    def _call(self) -> Call | None:
        return self.watch.calls.known(program_frame(), self.roster.running()) if self.is_on() else None

    def expose(self, owner: Any) -> Any:
        """The items of `vars(owner)` are its attributes."""
        try:
            namespace = namespace_of(owner) if self.is_on() and takes_weak_references(owner) else None
            if namespace is not None:
                box = self.locations.box(namespace)
                box.alias, box.read_in = self.locations.aspect(owner, _NAMESPACE), self.roster.running().step
        except Exception as error:
            fault(error)
        return owner

    def entering(self, manager: Any) -> Any:
        """A rival that waits for the lock around a window has contended for it."""
        try:
            if self.is_on():
                if self.met is None or not refers_to(self.met, type(manager)):
                    self._is_lock, self.met = is_lock(manager), weakref.ref(type(manager))
                if self._is_lock:
                    lock = self.locations.aspect(manager, _ASKED)
                    note_asked(lock, self._mark(lock))
        except Exception as error:
            fault(error)
        return manager

    def releasing(self, lock: Any) -> Any:
        try:
            if self.is_on() and self.roster.running().turn is not None:
                note_released(self.roster.running(), self.locations.find(lock, _ASKED))
        except Exception as error:
            fault(error)
        return lock

    def settle(self, future: Any) -> Any:
        """A future takes one outcome only."""
        try:
            if self.is_on() and issubclass(type(future), Future):
                self._settle(future)
        except Exception as error:
            fault(error)
        return future

    def settle_by(self, method: Any) -> Any:
        """Of a future, once its arguments are there."""
        if is_bound_method(method):
            self.settle(method.__self__)
        return method

    def _settle(self, future: Any) -> None:
        if not Future.done(future):
            settling: Access = self._mark(self.locations.aspect(future, SETTLED))
            self.watch.note_suspect(settling)
            awaited: Any = future_awaited_by(future) if issubclass(type(future), Task) else None
            if issubclass(type(awaited), Future) and not Future.done(awaited):  # cancelling a task cancels that
                self.locations.aspect(awaited, SETTLED).last = settling
            return
        self._hear_who_settled(future)

    def _hear_who_settled(self, future: Any) -> Access | None:
        location: Location | None = self.locations.find(future, SETTLED)
        settling: Access | None = None if location is None else location.last
        actor: Actor = self.roster.running()
        # With no record, only a cancellation, as by a timeout, is sure to have come from elsewhere.
        is_by_another = Future.cancelled(future) if settling is None else settling.actor is not actor
        if not is_by_another:
            return None
        access = self.watch.access(self, actor, _SET, UNKNOWN, UNKNOWN)
        self.watch.hear(access, self.locations.aspect(future, SETTLED), settling)
        return access

    def settle_soon(self, future: Any) -> Any:
        """Its own method is to be the callback, so no watched code will see that fail."""
        try:
            if self.is_on() and class_value(type(future), self.name, None) is vars(Future)[self.name]:
                doomed = self._hear_who_settled(future) if Future.done(future) else None
                if doomed is not None and Future.get_loop(future).is_running():
                    self.watch.failures.foresee(doomed)
        except Exception as error:
            fault(error)
        return future

    def send(self, value: Any) -> Any:
        """What the receiver writes there is a message, from now on."""
        try:
            if self.is_on() and self.roster.running().has_stored and not is_plain_key(value):
                for part in value if type(value) is tuple else (value,):
                    self._mark(self.locations.aspect(part, HANDED))
        except Exception as error:
            fault(error)
        return value

    def _mark(self, location: Location) -> Access:
        actor: Actor = self.roster.running()
        access = location.last = self.watch.access(self, actor, _SET, UNKNOWN, UNKNOWN)
        access.call = actor.innermost_call()
        return access

    def opening(self, path: Any) -> Any:
        try:
            if self.is_on():
                self._use_file(path)
        except Exception as error:
            fault(error)
        return path

    def _use_file(self, given: object) -> None:
        path = given.__self__ if type(given) is MethodType else given  # as in `to_thread(path.read_text)`
        if type(path) is not str and class_value(type(path), "__fspath__", None) is None and self.name != _STAGE:
            return
        actor: Actor = self.roster.running()
        if self.watch.on_file is not None and (actor.is_task or (actor.is_worker and actor.parent is not None)):
            self.watch.on_file(self, path, program_frame())

    def writing(self, method: Any, content: Any) -> Any:
        """`path.write_text(content)`, just before the call."""
        try:
            if self.is_on():
                self._use_file(method)
        except Exception as error:
            fault(error)
        if self.keeps:
            self.keep(content)
        return method

    def gather(self, callee: Any, arguments: tuple[Any, ...]) -> Any:
        """The call takes its arguments back. So another probe can stand between the last of them and the call."""
        for argument in reversed(arguments):
            self.keep(argument)
        return callee

    def operand(self) -> Any:
        return self.take_back()

    def register(self, scheduler: Any) -> Any:
        """The callback will run in a copy of this context, and so can tell when it was registered."""
        try:
            if self.is_on():
                access = self.watch.access(self, self.roster.running(), _READ, UNKNOWN, UNKNOWN)
                self.watch.calls.note_stack(access)
                access.address = address_of(scheduler)
                self.roster.put_in_context(self.roster.registration, access)
        except Exception as error:
            fault(error)
        return scheduler

    def spawning(self, coroutine: Any) -> Any:
        """`Task(coroutine)` goes past the loop's `create_task`."""
        try:
            if self.is_on():
                self.watch.family.spawning(coroutine, program_frame())
        except Exception as error:
            fault(error)
        return coroutine

    def spawned(self, task: Any) -> Any:
        try:
            if self.is_on() and issubclass(type(task), Future):
                self.watch.family.spawned(task, None)
        except Exception as error:
            fault(error)
        return task
