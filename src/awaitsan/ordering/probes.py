"""Probes on awaits, locks, events, queues and their like. Several of those are written in C, and cannot be patched."""

import weakref
from asyncio import Future
from collections.abc import Callable
from types import CoroutineType
from typing import Any, Final, final

from awaitsan.backends import scheduling
from awaitsan.backends.primitives import ACQUIRE, FUTURE, RECEIVE, REGISTERING, RELEASE, SEND, Primitive, primitive_of
from awaitsan.backends.scheduling import IsOver
from awaitsan.faults import fault
from awaitsan.ordering.clocks import ActorClock, Channel, Hold, clock_of
from awaitsan.ordering.tracker import Tracker
from awaitsan.probes.probe import Probe
from awaitsan.watching.native import refers_to
from awaitsan.watching.records import Actor
from awaitsan.watching.sites import Function, Site, function_in
from awaitsan.watching.stamps import Watch

_MOST_HOLDS: Final = 32


@final
class Synchronisation:
    """What the probes share."""

    tracker: Tracker
    compares: bool  # accesses are compared by their clocks
    is_strict: bool
    hold_on_trio: Callable[[Actor, Site], IsOver | None] | None

    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.compares, self.is_strict, self.hold_on_trio = tracker, False, False, None


@final
class Use:
    """A call on a primitive that is under way."""

    primitive: Primitive
    channel: Channel  # for messages
    mutex: Channel

    def __init__(self, primitive: Primitive, channel: Channel, mutex: Channel) -> None:
        self.primitive, self.channel, self.mutex = primitive, channel, mutex

    def begin(self, clock: ActorClock, action: int, is_strict: bool) -> None:
        mutex = self.mutex
        if action & SEND:
            self.channel.absorb(clock)
        if action & RELEASE:
            held = [hold for hold in clock.holds if hold.mutex is mutex]
            if held:
                clock.holds = tuple([hold for hold in clock.holds if hold is not held[-1]])
            is_signal = not mutex.holders or (mutex.capacity == 1 and not held)
            mutex.holders = max(mutex.holders - 1, 0)
            # That one task happened to get a lock first does not mean that it always will. So for prediction,
            # only a release by someone who did not hold it is an order.
            if is_signal or (is_strict and mutex.capacity == 1):
                mutex.absorb(clock)

    def end(self, clock: ActorClock, action: int) -> None:
        if action & RECEIVE:
            clock.absorb(self.channel)
        if action & ACQUIRE:
            clock.absorb(self.mutex)
            self.mutex.holders += 1
            if self.mutex.capacity == 1:
                clock.holds = (*clock.holds[-_MOST_HOLDS:], Hold(self.mutex))


@final
class OrderProbe(Probe):
    shared: Synchronisation
    has_met_primitive: bool

    def __init__(self, shared: Synchronisation, function: Function, number: int, watch: Watch) -> None:
        Probe.__init__(self, function, number, watch)
        self.shared, self.has_met_primitive = shared, False

    def pause(self, awaited: Any) -> Any:
        """The task is about to await. A watched coroutine's own awaits will come here too."""
        try:
            if self.is_on() and (type(awaited) is not CoroutineType or function_in(awaited.cr_code) is None):
                actor = self.roster.running()
                actor.era += 1
                clock_of(actor).paused_at = self
                if self.shared.compares:
                    self.shared.tracker.awaiting(actor, awaited)
        except Exception as error:
            fault(error)
        return awaited

    def calling(self, receiver: Any) -> Any:
        try:
            if self.is_on() and self.shared.compares:
                self._calling(receiver)
        except Exception as error:
            fault(error)
        return receiver

    def _calling(self, receiver: Any) -> None:
        tracker, met = self.shared.tracker, self.met
        if self.name in REGISTERING:
            tracker.publish(self.roster.running())
            return
        primitive = None if met is not None and refers_to(met, type(receiver)) else primitive_of(receiver)
        if primitive is None or (self.name == "done" and type(receiver) is Future and not receiver.done()):
            if primitive is None:
                self.met = weakref.ref(type(receiver))
            if self.has_met_primitive:
                clock_of(self.roster.running()).using.pop(self, None)
            return
        self.has_met_primitive = True
        clock = clock_of(self.roster.running())
        clock.resume()
        channel = tracker.channel(getattr(receiver, primitive.shared_part) if primitive.shared_part else receiver)
        mutex = tracker.channel(getattr(receiver, primitive.mutex_part)) if primitive.mutex_part else channel
        use = Use(primitive, channel, mutex)
        clock.using[self] = use
        action: int = primitive.methods.get(self.name, 0)
        if action & ACQUIRE:
            free = primitive.free  # the holders cannot be added to that, since one may have left unseen
            mutex.capacity = 1 if free is None else max(mutex.capacity, free(receiver), min(mutex.holders, 1))
        if action & RECEIVE:
            clock.absorb(channel)
            if primitive is FUTURE and issubclass(type(receiver), Future):
                tracker.receive_from_future(clock, receiver)
        use.begin(clock, action, self.shared.is_strict)

    def _use(self) -> Use | None:
        if not self.has_met_primitive or not self.is_on():
            return None
        use: Use | None = clock_of(self.roster.running()).using.get(self)  # type: ignore[assignment]
        return use

    def sending(self, value: Any) -> Any:
        """The argument has been computed since `calling`, and what went into it is sent too."""
        try:
            use = self._use()
            if use is not None and use.primitive.methods.get(self.name, 0) & SEND:
                use.channel.absorb(clock_of(self.roster.running()))
        except Exception as error:
            fault(error)
        return value

    def called(self, result: Any) -> Any:
        try:
            use = None if type(result) is CoroutineType else self._use()
            if use is not None:
                clock = clock_of(self.roster.running())
                clock.using.pop(self, None)
                action: int = use.primitive.methods.get(self.name, 0)
                if result is not False or action & RELEASE:  # False is a lock that could not be had
                    use.end(clock, action)
        except Exception as error:
            fault(error)
        return result

    def entered(self) -> None:
        try:
            use = self._use()
            if use is not None:
                use.end(clock_of(self.roster.running()), use.primitive.methods.get(self.name, 0))
        except Exception as error:
            fault(error)

    def exiting(self) -> None:
        try:
            if self.is_on() and self.shared.compares:
                use, clock = self._use(), clock_of(self.roster.running())
                if use is None:
                    clock.may_join = True  # it may be a task group
                else:
                    use.begin(clock, use.primitive.methods.get("__exit__", 0), self.shared.is_strict)
        except Exception as error:
            fault(error)

    def linger(self, result: Any) -> Any:
        """On trio, a suspension that has just ended is made longer here."""
        is_over = None
        try:
            if self.is_on() and self.shared.hold_on_trio is not None:
                is_over = self.shared.hold_on_trio(self.roster.running(), self)
        except Exception as error:
            fault(error)
        return scheduling.hold_back_trio_task(is_over, result)
