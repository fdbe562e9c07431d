"""Production mode: watches all tasks at once in short bursts, because both sides of a race must be seen."""

import _thread
import asyncio
import itertools
import os
import random
from time import monotonic, sleep

from awaitsan.backends import actors
from awaitsan.backends.spawns import spawns
from awaitsan.detect.patience import patience
from awaitsan.engine import Engine
from awaitsan.faults import expect_faults_briefly, fault
from awaitsan.report.model import Record

# A burst sees only windows shorter than itself. Most are short, and a few bursts are long enough for slow awaits.
BURST_SECONDS = (0.015, 0.015, 0.05, 0.015, 0.1, 0.015, 0.05, 0.3)
_FIRST_SUMMARY_SECONDS = 1.0
_SECONDS_TO_START = 0.02
_BURSTS_BETWEEN_FRESH_STARTS = 64
_HIGHEST_RATE_TO_SWAP = 0.1  # the interpreter has to adapt to each swap anew


class Sampler:
    def __init__(self, engine: Engine, rate: float, summary_interval: float) -> None:
        self._engine = engine
        self._rate = rate
        self._summary_interval = summary_interval
        self._reset()

    def _reset(self) -> None:
        self._started = monotonic()
        self._watched = 0.0
        self._bursts = 0
        self._next_summary = self._started + min(self._summary_interval, _FIRST_SUMMARY_SECONDS)
        self._engine.switch(self, self._rate == 1)

    def start(self) -> None:
        self._engine.collector.extras = self._describe
        os.register_at_fork(after_in_child=self._after_fork)
        trio_task = actors.finders.trio_task
        if asyncio._get_running_loop() is not None or (trio_task is not None and trio_task() is not None):
            self._start_thread()
        else:
            # Not before there is a task: the master of a pre-fork server must have no thread when it forks.
            spawns.on_next_task.append(self._start_thread)

    def _after_fork(self) -> None:
        self._reset()
        if self._start_thread not in spawns.on_next_task:
            spawns.on_next_task.append(self._start_thread)

    def _start_thread(self) -> None:
        # A thread, because a loop's timer would stall with the loop, and this one is not in `threading.enumerate`.
        ready = _thread.allocate_lock()
        ready.acquire()
        _thread.start_new_thread(self._run, (ready,))
        # Left to compete with a busy loop for the GIL, it would start late, and waste processor time until then.
        ready.acquire(timeout=_SECONDS_TO_START)

    def _describe(self) -> Record:
        elapsed = monotonic() - self._started
        watched = elapsed if self._rate == 1 else self._watched
        seconds = {"seconds_watched": round(watched, 3), "seconds_running": round(elapsed, 3)}
        return {"sample_rate": self._rate, "bursts": self._bursts, **seconds}

    def _run(self, ready: _thread.LockType) -> None:
        try:
            self._rest(0)
            ready.release()
            while self._rate == 1:
                self._wait(self._summary_interval)
            dice = random.Random()  # not the module's own, which the program may have seeded
            gap_for_each_second = 1 / self._rate - 1
            self._wait(dice.uniform(0, BURST_SECONDS[0] * gap_for_each_second))
            for length in itertools.cycle(BURST_SECONDS):
                # The gap pays for the burst as it really was: a busy process lets this thread wake late.
                self._rest(self._burst(length) * gap_for_each_second * dice.uniform(0.75, 1.25))
        except Exception as error:
            self._engine.switch(self, False)
            fault(error)

    def _burst(self, length: float) -> float:
        if not self._bursts % _BURSTS_BETWEEN_FRESH_STARTS:
            patience.start_over()  # traffic changes, and a site that fell asleep may matter now
        began = monotonic()
        self._engine.switch(self, True)
        sleep(length)
        expect_faults_briefly()
        self._engine.switch(self, False)
        lasted = monotonic() - began
        self._watched += lasted
        self._bursts += 1
        return lasted

    def _rest(self, seconds: float) -> None:
        if self._rate <= _HIGHEST_RATE_TO_SWAP:
            self._engine.rest()
        self._wait(seconds)

    def _wait(self, seconds: float) -> None:
        until = monotonic() + seconds
        while (now := monotonic()) < until:
            if now >= self._next_summary:
                self._next_summary = now + self._summary_interval
                self._engine.collector.write_summary()
            sleep(max(min(until, self._next_summary) - monotonic(), 0))
