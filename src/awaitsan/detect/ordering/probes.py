"""Probes on locks, events, queues and their like. Several of those are written in C, and cannot be patched."""

import asyncio
import itertools
from types import CoroutineType
from typing import Any

from awaitsan.backends import scheduling
from awaitsan.backends.actors import current
from awaitsan.backends.primitives import ACQUIRE, FUTURE, RECEIVE, REGISTERING, RELEASE, SEND, Primitive, primitive_of
from awaitsan.detect.live import live
from awaitsan.detect.ordering.clocks import ActorClock, clock_of
from awaitsan.detect.ordering.tracker import Channel, tracker
from awaitsan.detect.sites import Site
from awaitsan.faults import fault

_serials = itertools.count()
_MOST_HOLDS = 32

Call = tuple[Primitive, Channel, Channel]  # with the channel for messages, and the one for the mutex


class OrderSite(Site):
    __slots__ = ()

    def calling(self, receiver: Any) -> Any:
        try:
            if self.is_traced and live.history is not None and live.on and type(receiver) is not dict:
                self._calling(receiver)
        except Exception as error:
            fault(error)
        return receiver

    def _calling(self, receiver: Any) -> None:
        if self.label in REGISTERING:
            tracker.publish(current())
            return
        if self.label == "done" and type(receiver) is asyncio.Future and not receiver.done():
            return  # it has nothing to tell yet
        primitive = primitive_of(receiver)
        if primitive is None:
            if self.is_pinned:
                clock_of(current()).calls.pop(self, None)
            elif self.label != "__enter__":
                live.history.ran(self, False)
            return
        self.is_pinned = True  # it has met a primitive
        clock = clock_of(current())
        if clock.may_join:
            clock.resume()
        channel = tracker.channel(getattr(receiver, primitive.shared_part) if primitive.shared_part else receiver)
        mutex = tracker.channel(getattr(receiver, primitive.mutex_part)) if primitive.mutex_part else channel
        clock.calls[self] = primitive, channel, mutex
        action = primitive.methods.get(self.label, 0)
        if action & ACQUIRE:
            mutex.capacity = (
                1 if primitive.free is None else max(mutex.capacity, primitive.free(receiver) + mutex.holders)
            )
        if action & RECEIVE:
            clock.absorb(channel)
            if primitive is FUTURE and issubclass(type(receiver), asyncio.Future):
                tracker.receive_from_future(clock, receiver)
        _before(clock, action, channel, mutex)

    def sending(self, value: Any) -> Any:
        """The argument has been computed since `calling`, and what went into it is sent too."""
        try:
            if self.is_pinned and live.history is not None and live.on:
                clock = clock_of(current())
                call: Call | None = clock.calls.get(self)
                if call is not None and call[0].methods.get(self.label, 0) & SEND:
                    call[1].absorb(clock)
        except Exception as error:
            fault(error)
        return value

    def called(self, result: Any) -> Any:
        try:
            if self.is_pinned and live.history is not None and live.on and type(result) is not CoroutineType:
                self._after(clock_of(current()), result)
        except Exception as error:
            fault(error)
        return result

    def resumed(self, result: Any) -> Any:
        try:
            if self.is_pinned and live.history is not None and live.on:
                self._after(clock_of(current()), result)
        except Exception as error:
            fault(error)
        return result

    def entered(self) -> None:
        try:
            if self.is_pinned and live.history is not None and live.on:
                clock = clock_of(current())
                if (call := clock.calls.get(self)) is not None:
                    _after(clock, call[0].methods.get(self.label, 0), call[1], call[2])
        except Exception as error:
            fault(error)

    def exiting(self) -> None:
        try:
            if live.history is not None and live.on:
                clock = clock_of(current())
                if (call := clock.calls.get(self)) is not None:
                    _before(clock, call[0].methods.get("__exit__", 0), call[1], call[2])
                else:
                    clock.may_join = True  # it may be a task group
        except Exception as error:
            fault(error)

    def _after(self, clock: ActorClock, result: object) -> None:
        call: Call | None = clock.calls.pop(self, None)
        if call is not None:
            action = call[0].methods.get(self.label, 0)
            if result is not False or action & RELEASE:  # False is a lock that could not be had
                _after(clock, action, call[1], call[2])

    async def linger(self, result: Any) -> Any:
        """On trio, a suspension that has just ended is made longer here."""
        delay = 0.0
        try:
            if live.provoker is not None and live.on:
                delay = live.provoker.delay_on_trio(current(), self)
        except Exception as error:
            fault(error)
        if delay:
            await scheduling.hold_back_trio_task(delay)
        return result


def _before(clock: ActorClock, action: int, channel: Channel, mutex: Channel) -> None:
    if action & SEND:
        channel.absorb(clock)
    if action & RELEASE:
        held = [hold for hold in clock.holds if hold[0] is mutex]
        if held:
            clock.holds = tuple(hold for hold in clock.holds if hold is not held[-1])
        is_signal = not mutex.holders or (mutex.capacity == 1 and not held)
        mutex.holders = max(mutex.holders - 1, 0)
        # That one task happened to get a lock first does not mean that it always will. So for prediction,
        # only a release by someone who did not hold it is an order.
        if is_signal or (live.history.is_strict and mutex.capacity == 1):
            mutex.absorb(clock)


def _after(clock: ActorClock, action: int, channel: Channel, mutex: Channel) -> None:
    if action & RECEIVE:
        clock.absorb(channel)
    if action & ACQUIRE:
        clock.absorb(mutex)
        mutex.holders += 1
        if mutex.capacity == 1:
            clock.holds = (*clock.holds[-_MOST_HOLDS:], (mutex, next(_serials)))
