"""One run of a test in which one call is made twice, or two different calls are made, at once or in turn."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from types import FrameType
from typing import Any
from zlib import crc32

from awaitsan.backends.scheduling import IsOver
from awaitsan.finding import Finding, Record, Store
from awaitsan.integrations.twice.calls import Make
from awaitsan.integrations.twice.noting import PAIR, Notes
from awaitsan.integrations.twice.outcomes import Ending, errors_of, raised_on_purpose_in, results_of
from awaitsan.loading.scope import is_test_code
from awaitsan.ordering.provoke import has_just_woken_on_trio
from awaitsan.report.wording import plural
from awaitsan.rules.case import READS, UNKNOWN, Op, Token
from awaitsan.rules.stores import Change
from awaitsan.runtime.collector import add_to
from awaitsan.runtime.process import Process
from awaitsan.stores.places import Place
from awaitsan.stores.rows import Mutation
from awaitsan.stores.values import Text
from awaitsan.system import monotonic, read_file
from awaitsan.watching.race import links
from awaitsan.watching.records import Access, Actor, Location, Stamp
from awaitsan.watching.sites import SUSPENDED, Site, function_in

_LONGEST_HOLD = 0.5
# If no watched code has run for this long, the other twin is waiting for this one, as it would be behind a lock.
_QUIET_IN_MEMORY, _QUIET_IN_A_STORE = 0.03, 0.15
_SLICE = 0.002


class Doubled(Exception):
    """Ends a test whose call has been doubled. What it would go on to check is about one call."""


class Experiment(Notes):
    def __init__(self, process: Process, order: Record, tell: Callable[[Record], None]) -> None:
        super().__init__(process.builder.relative_path)
        self.is_at_once, self.is_in_test = order["at_once"], False
        self._process, self._tell, self._is_reversed = process, tell, order.get("reversed", False)
        self._calls: dict[str, Make | None] = dict.fromkeys(order["call"].split(PAIR))
        self.is_pair, self._began = len(self._calls) > 1, 0.0
        self._starts = {window.rpartition(" ")[0] for window in order["windows"]}
        self.is_running = False
        self._entered: dict[str, dict[Actor, Stamp]] = {}  # by the start of a window
        self._released: set[str] = set()
        self._fakes: Counter[str] = Counter()
        self._were_instant: set[str] = set()
        self._suspended_in: set[FrameType] = set()
        self._written: dict[str, list[tuple[Op, Token, object]]] = {}  # each with its key
        self._files: dict[str, object] = {}  # the path that each site wrote last
        self._findings: list[Finding] = []

    def install(self) -> None:
        process = self._process
        process.ordering.hold_back_with(self if self.is_at_once else None)
        process.observe([self])
        hooks = process.stores.hooks
        hooks.ledger.on_write, hooks.hold = self._wrote_to_store, self._hold_after_read

    def is_chosen(self, call: str) -> bool:
        return not self.is_running and not super().is_chosen(call) and self.current in self._calls

    def twins_for(self, make: Make) -> list[Make]:
        """None for the earlier call of a pair. That runs as usual, and again beside the later one."""
        self._calls[self.current] = make
        twins = list(filter(None, self._calls.values())) if self.is_pair else [make, make]
        return [] if len(twins) < 2 else twins[::-1] if self._is_reversed else twins

    def may_start(self, twin: int) -> bool:
        """The second of a pair waits until the first is inside its window."""
        return not (twin and self.is_pair) or bool(self._entered) or monotonic() > self._began + _LONGEST_HOLD

    def note_call(self, fake: str, caller: FrameType | None) -> None:
        """Any other caller than the product may be a test's own helper, whose rounds are no outcome."""
        if caller is not None and function_in(caller.f_code) is not None and not self._is_of_a_test(caller):
            self._fakes[fake] += self.is_running

    def _is_of_a_test(self, frame: FrameType) -> bool:
        return is_test_code(self.relative_path(frame.f_code.co_filename))

    def should_suspend(self, fake: str, caller: FrameType | None) -> bool:
        """Only once for a fake that is made of others, or its steps would no longer be one operation."""
        self._fakes[fake] += self.is_running
        self._were_instant.add(fake)
        whole = None
        while caller is not None and self._is_of_a_test(caller):
            whole, caller = caller, caller.f_back
        if whole is None or caller is None or function_in(caller.f_code) is None:  # the product did not call it
            return self.is_running
        has_suspended = whole in self._suspended_in
        self._suspended_in.add(whole)
        return self.is_running and not has_suspended

    def begin(self) -> None:
        self.is_running, self._began = True, monotonic()
        self._process.collector.watchers.append(partial(add_to, self._findings))
        self._process.collector.watches += 1
        self._tell({"began": True})

    def outcome(self, results: str) -> Record:
        states = {site: _history_of(writes) for site, writes in self._written.items()}
        files = {site: _checksum_of(path) for site, path in self._files.items()}
        findings = [finding.to_record() for finding in self._findings]
        coverage = self._process.coverage.table(least=SUSPENDED)
        fakes = {"fakes": +self._fakes, "suspended": sorted(self._were_instant.intersection(+self._fakes))}
        effects = {"results": results, **fakes, "states": states, "files": files}
        return effects | {"findings": findings, "coverage": coverage}

    def end(self, endings: list[Ending]) -> Any:
        self.is_running = False
        results = errors_of(endings[::-1] if self._is_reversed else endings) if self.is_pair else results_of(endings)
        refuser = raised_on_purpose_in(endings[1]) if endings[0].error is None else None
        is_refused = refuser is not None and not is_test_code(self.relative_path(refuser))
        errors = sum(item.error is not None for item in endings)
        self._tell(self.outcome(results) | {"errors": errors, "is_second_refused": is_refused})
        if self.is_in_test or endings[0].error is not None:
            raise Doubled
        return endings[0].result  # a fixture has to reach its `yield`, or it would not clean up

    # What is written, to tell whether the race did harm.

    def wrote(self, access: Access, own: Location, touched: list[Location]) -> None:
        if self.is_running and access.op not in READS:
            self._written.setdefault(self.name_of(access.site), []).append((access.op, access.token, access.key))

    def _wrote_to_store(self, access: Access, mutation: Mutation) -> None:
        if self.is_running and mutation.table.store is Store.FILE:
            self._files[self.name_of(access.site)] = mutation.table.name
        elif self.is_running:
            self._written.setdefault(self.name_of(access.site), []).append(
                (Op.APPEND if mutation.change is Change.INSERT else Op.SET, repr(mutation.values), mutation.table)
            )

    # Holding the first twin inside its window, until the second has entered it.

    def opened(self, stamp: Stamp) -> None:
        if not self.is_running:
            return
        holders = [None, stamp.source, *(link.source for link in links(stamp.callers))]
        for start in self._starts.intersection(self.way_to(stamp.site, holder) for holder in holders):
            self._entered.setdefault(start, {})[stamp.actor] = stamp

    def _hold(self, actor: Actor, quiet: float) -> IsOver | None:
        alone = [start for start, inside in self._entered.items() if len(inside) == 1 and start not in self._released]
        start = next((start for start in alone if _is_inside(actor, self._entered[start])), None)
        if start is None or not self.is_running:
            return None
        self._released.add(start)
        roster = self._process.watch.roster
        tick, asked_at, held, idle = roster.tick, monotonic(), 0.0, 0.0

        def is_over() -> bool:
            nonlocal tick, asked_at, held, idle
            passed = min(monotonic() - asked_at, 2 * _SLICE)  # time in which the loop was busy does not count
            held, idle = held + passed, idle + passed if tick == roster.tick else 0
            tick, asked_at = roster.tick, monotonic()
            return held > _LONGEST_HOLD or idle > quiet or len(self._entered[start]) > 1

        return is_over

    def hold_on_asyncio(self, actor: Actor, task: Any) -> IsOver | None:
        return self._hold(actor, _QUIET_IN_MEMORY)

    def hold_on_trio(self, actor: Actor, site: Site) -> IsOver | None:
        return self._hold(actor, _QUIET_IN_MEMORY) if has_just_woken_on_trio(actor, site) else None

    def timer_set(self, callback: object, handle: object) -> None:
        pass

    def _hold_after_read(self, place: Place) -> Awaitable[None] | None:
        is_over = self._hold(place.actor, _QUIET_IN_A_STORE) if self.is_at_once else None
        return None if is_over is None else _wait(is_over)


async def _wait(is_over: IsOver) -> None:
    loop, asked_at = asyncio.get_running_loop(), None
    while not is_over():
        before, asked_at = asked_at, loop.time()
        await asyncio.sleep(0 if before in (None, asked_at) else _SLICE)  # no timer fires while the clock is frozen


def _is_inside(actor: Actor, entered: dict[Actor, Stamp]) -> bool:
    stamp = entered.get(actor)
    is_in_a_store = stamp is not None and not stamp.site.plan.text
    return stamp is not None and (stamp.is_open or is_in_a_store)


def _history_of(writes: list[tuple[Op, Token, object]]) -> str:
    """Storing one value again leaves the same state. Adding it again does not."""
    if writes[0][0] in (Op.APPEND, Op.UPDATE) or any(token is UNKNOWN for _, token, _ in writes):
        return f"the state is changed {plural(len(writes), 'time')}"
    count = len({(token, key) for _, token, key in writes})  # one setter may serve many keys
    if count == 1:
        return "the state takes one value"
    are_objects = all(type(token) is complex for _, token, _ in writes)  # which may well be equal
    return f"the state is given {count} objects" if are_objects else f"the state takes {count} values"


def _checksum_of(path: object) -> int | None:
    try:
        return crc32(read_file(str(path.opening if type(path) is Text else path)))
    except OSError:
        return None
