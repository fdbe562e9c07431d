"""What marked test code calls. In the real run of a test, it only notes which call is under way."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Generator
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from types import FrameType
from typing import Any, Protocol

from awaitsan.backends.patching import around, when_imported
from awaitsan.integrations.twice.outcomes import Ending

Make = Callable[[], Awaitable[object]]


class Director(Protocol):
    is_at_once: bool
    is_pair: bool

    def is_chosen(self, call: str) -> bool: ...
    def should_suspend(self, fake: str, caller: FrameType | None) -> bool: ...
    def note_call(self, fake: str, caller: FrameType | None) -> None: ...
    def blocking_call(self) -> str | None: ...
    def twins_for(self, make: Make) -> list[Make]: ...
    def may_start(self, twin: int) -> bool: ...
    def begin(self) -> None: ...
    def end(self, endings: list[Ending]) -> Any: ...


director: Director | None = None
twin_number: ContextVar[int | None] = ContextVar("awaitsan.twin", default=None)


def is_chosen(call: str) -> bool:
    return director is not None and director.is_chosen(call)


class _Suspension:
    """Awaiting it suspends once, or not at all."""

    def __init__(self, is_real: bool) -> None:
        self._is_real = is_real

    def __await__(self) -> Generator[Any, None, None]:
        if self._is_real and asyncio._get_running_loop() is not None:
            yield
        elif self._is_real:
            yield from sys.modules["trio"].lowlevel.cancel_shielded_checkpoint().__await__()


def as_if_real(fake: str) -> Awaitable[None]:
    return _Suspension(director is not None and director.should_suspend(fake, sys._getframe(1).f_back))


def called(fake: str) -> None:
    """One that suspends by itself."""
    if director is not None:
        director.note_call(fake, sys._getframe(1).f_back)


def _rounds(of: Director) -> list[tuple[int, ...]]:
    return [(0, 1)] if of.is_at_once else [(0,), (1,)]


async def double(make: Make) -> Any:
    assert director is not None
    twins, may_start = director.twins_for(make), director.may_start
    if not twins:
        return await make()
    endings: dict[int, Ending] = {}

    async def twin(number: int) -> None:
        twin_number.set(number)
        while not endings and not may_start(number):
            await _Suspension(True)
        try:
            endings[number] = Ending(await twins[number]())
        except Exception as error:
            endings[number] = Ending(None, error)

    director.begin()
    for numbers in _rounds(director):
        if asyncio._get_running_loop() is not None:
            await asyncio.gather(*(asyncio.create_task(twin(n), name=f"twin {n + 1}") for n in numbers))
        else:
            async with sys.modules["trio"].open_nursery() as nursery:
                for number in numbers:
                    nursery.start_soon(twin, number, name=f"twin {number + 1}")
    return director.end([endings[0], endings[1]])


async def double_with(make: Callable[[], AbstractAsyncContextManager[object]]) -> None:
    async def enter() -> object:
        async with make() as entered:
            await _Suspension(True)
            return entered

    await double(enter)


async def double_for(make: Callable[[], AsyncIterable[object]]) -> AsyncIterator[object]:
    async def drain() -> list[object]:
        return [item async for item in make()]

    for item in await double(drain):
        yield item


def hook_blocking_clients() -> None:
    when_imported("starlette.testclient", _hook_test_client)


def _hook_test_client(module: Any) -> None:
    @around(module._TestClientTransport, "handle_request")
    def handle_request(original: Any, transport: Any, request: Any) -> Any:
        call = director and director.blocking_call()
        if not director or not call or not director.is_chosen(call) or director.is_pair:
            return original(transport, request)
        endings: list[Ending] = []

        def twin(number: int) -> None:
            twin_number.set(number)
            try:
                endings.append(Ending(response := original(transport, request)))
                response.read()
            except Exception as error:
                endings.append(Ending(None, error))

        request.read()
        with (factory := transport.portal_factory)() as portal:  # both requests have to run on one loop
            transport.portal_factory = lambda: nullcontext(portal)
            director.begin()
            for numbers in _rounds(director):
                threads = [threading.Thread(target=twin, args=[number], daemon=True) for number in numbers]
                for step in (threading.Thread.start, threading.Thread.join):
                    for thread in threads:
                        step(thread)
            transport.portal_factory = factory
        return director.end(endings)
