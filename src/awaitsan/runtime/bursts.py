"""Production mode: watches all tasks at once in short bursts, because both sides of a race must be seen."""

import _thread
import random
import signal
import threading
from asyncio import _get_running_loop
from collections.abc import Callable
from contextvars import Context

from awaitsan import system
from awaitsan.faults import fault
from awaitsan.finding import Record
from awaitsan.runtime.process import Process
from awaitsan.system import monotonic

# A burst sees only windows shorter than itself. Most are short, and a few bursts are long enough for slow awaits.
BURST_SECONDS = (0.015, 0.015, 0.05, 0.015, 0.1, 0.015, 0.05, 0.3)
HIGHEST_RATE_TO_SWAP = 0.1  # the interpreter has to adapt to each swap anew
_FIRST_SUMMARY_SECONDS = 1.0
_SECONDS_TO_START = 0.02
_SECONDS_TO_STOP = 1.0


class _Thread:
    """A thread, because a loop's timer would stall with the loop. This one is not in `threading.enumerate`."""

    def __init__(self) -> None:
        self.ready, self.told_to_stop, self.ended = (_thread.allocate_lock() for _ in range(3))
        self.is_stopping, self.ident, self.native_id = False, 0, 0
        for lock in (self.ready, self.told_to_stop, self.ended):
            lock.acquire()

    def stop(self) -> None:
        self.is_stopping = True
        self.told_to_stop.release()
        until = monotonic() + _SECONDS_TO_STOP
        self.ended.acquire(timeout=_SECONDS_TO_STOP)
        while system.exists(f"/proc/self/task/{self.native_id}") and monotonic() < until:
            system.sleep(0)


class _Logging(threading.Thread):
    """A logger asks which thread is running. Without this, `threading` would keep one that cannot be joined."""

    def __init__(self) -> None:
        super().__init__(name="awaitsan", daemon=True)
        self._under_way = _thread.allocate_lock()

    def show_during(self, work: Callable[[], object]) -> None:
        listed, ident = vars(threading)["_active"], threading.get_ident()
        with self._under_way:
            vars(self)["_ident"], listed[ident] = ident, self
            try:
                work()
            finally:
                listed.pop(ident, None)

    def join(self, timeout: float | None = None) -> None:
        if self._under_way.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            self._under_way.release()


class Sampler:
    def __init__(self, process: Process, rate: float, summary_interval: float) -> None:
        self._process, self._rate, self._summary_interval = process, rate, summary_interval
        self._dice = random.Random()  # not the module's own, which the program may have seeded
        self._start_process()

    def _start_process(self) -> None:
        self._thread: _Thread | None = None
        self._started = monotonic()
        self._watched, self._bursts = 0.0, 0
        self._next_summary = self._started + min(self._summary_interval, _FIRST_SUMMARY_SECONDS)
        self._next_burst = float("inf") if self._rate == 1 else 0.0
        self._dice.seed()
        self._process.switch(self, self._rate == 1)

    def start(self) -> None:
        self._process.collector.extras.append(self._describe)
        system.at_fork(before=self._stop_thread, after_in_parent=self._in_parent, after_in_child=self._in_child)
        # Not before there is a task: the master of a pre-fork server has nothing to sample.
        self._process.spawns.soon(self._start_thread)

    def _stop_thread(self) -> None:
        """A fork would warn of it, and copy any lock that it holds."""
        thread = self._thread
        if thread is not None and thread.ident != _thread.get_ident():
            self._thread = None
            thread.stop()

    def _start_later(self) -> None:
        """The interpreter counts the threads only after this hook."""
        hooks = self._process.spawns.on_next_task
        if self._start_thread not in hooks:
            hooks.append(self._start_thread)

    def _in_parent(self) -> None:
        self._start_later()
        if (loop := _get_running_loop()) is not None:
            loop.call_soon(self._start_thread)  # a coroutine that never returns may start no more tasks

    def _in_child(self) -> None:
        self._start_process()
        self._start_later()

    def _start_thread(self) -> None:
        if self._thread is not None:
            return
        thread = self._thread = _Thread()
        # It inherits this mask, and so takes no signal that the program has blocked in order to wait for it.
        mask = getattr(signal, "pthread_sigmask", None)
        blocked = mask and mask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            thread.ident = _thread.start_new_thread(Context().run, (self._run, thread))
        finally:
            if mask:
                mask(signal.SIG_SETMASK, blocked)
        # Left to compete with a busy loop for the GIL, it would start late, and waste processor time until then.
        thread.ready.acquire(timeout=_SECONDS_TO_START)

    def _describe(self) -> Record:
        elapsed = monotonic() - self._started
        watched = elapsed if self._rate == 1 else self._watched
        seconds = {"seconds_watched": round(watched, 3), "seconds_running": round(elapsed, 3)}
        return {"sample_rate": self._rate, "bursts": self._bursts, **seconds}

    def _run(self, thread: _Thread) -> None:
        gap_for_each_second = 1 / self._rate - 1
        try:
            thread.native_id = _thread.get_native_id()
            self._rest()
            thread.ready.release()
            if not self._next_burst:
                self._next_burst = monotonic() + self._dice.uniform(0, BURST_SECONDS[0] * gap_for_each_second)
            while self._wait(thread, self._next_burst):
                # The gap pays for the burst as it really was: a busy process lets this thread wake late.
                gap = self._burst(thread) * gap_for_each_second * self._dice.uniform(0.75, 1.25)
                self._next_burst = monotonic() + gap
                self._rest()
        except Exception as error:
            self._process.switch(self, False)
            fault(error)
        finally:
            thread.ended.release()

    def _burst(self, thread: _Thread) -> float:
        began = monotonic()
        self._process.switch(self, True)
        thread.told_to_stop.acquire(timeout=BURST_SECONDS[self._bursts % len(BURST_SECONDS)])
        self._process.switch(self, False)
        lasted = monotonic() - began
        self._watched += lasted
        self._bursts += 1
        return lasted

    def _rest(self) -> None:
        if self._rate <= HIGHEST_RATE_TO_SWAP:
            self._process.rest()

    def _wait(self, thread: _Thread, until: float) -> bool:
        while not thread.is_stopping and (now := monotonic()) < until:
            if now >= self._next_summary:
                self._next_summary = now + self._summary_interval
                _Logging().show_during(self._process.collector.write_summary)
            thread.told_to_stop.acquire(timeout=max(min(until, self._next_summary) - monotonic(), 0))
        return not thread.is_stopping
