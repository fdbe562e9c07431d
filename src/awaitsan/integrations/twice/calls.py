"""What marked test code calls. In the real run of a test, it only notes which call is under way."""

import asyncio
import dis
import sys
import threading
from collections.abc import Awaitable, Callable, Generator
from contextlib import AbstractAsyncContextManager, nullcontext
from types import CodeType, FrameType
from typing import Any, Protocol

from awaitsan.backends.patching import after, around, when_imported
from awaitsan.faults import hide_own_frame
from awaitsan.integrations.twice.outcomes import Ending
from awaitsan.watching.sites import function_in

_IS_INSTANT = "_awaitsan_is_instant"

Make = Callable[[], Awaitable[object]]


class Director(Protocol):
    is_at_once: bool
    is_pair: bool

    def is_chosen(self, call: str) -> bool: ...
    def should_suspend(self, fake: str, caller: FrameType | None) -> bool: ...
    def blocking_call(self) -> str | None: ...
    def twins_for(self, make: Make) -> list[Make]: ...
    def may_start(self, twin: int) -> bool: ...
    def begin(self) -> None: ...
    def end(self, endings: list[Ending]) -> Any: ...


director: Director | None = None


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


async def double(make: Make) -> Any:
    assert director is not None
    twins, may_start = director.twins_for(make), director.may_start
    if not twins:
        return await make()
    endings: dict[int, Ending] = {}

    async def twin(number: int) -> None:
        while not endings and not may_start(number):
            await _Suspension(True)
        try:
            endings[number] = Ending(await twins[number]())
        except Exception as error:
            endings[number] = Ending(None, error)

    director.begin()
    for numbers in [(0, 1)] if director.is_at_once else [(0,), (1,)]:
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


def hook_blocking_clients() -> None:
    when_imported("starlette.testclient", _hook_test_client)


def _hook_test_client(module: Any) -> None:
    @around(module._TestClientTransport, "handle_request")
    def handle_request(original: Any, transport: Any, request: Any) -> Any:
        call = director and director.blocking_call()
        if not director or not call or not director.is_chosen(call) or director.is_pair:
            return original(transport, request)
        endings: list[Ending] = []

        def twin() -> None:
            try:
                endings.append(Ending(response := original(transport, request)))
                response.read()
            except Exception as error:
                endings.append(Ending(None, error))

        request.read()
        with (factory := transport.portal_factory)() as portal:  # both requests have to run on one loop
            transport.portal_factory = lambda: nullcontext(portal)
            director.begin()
            for count in (2,) if director.is_at_once else (1, 1):
                threads = [threading.Thread(target=twin, daemon=True) for _ in range(count)]
                for step in (threading.Thread.start, threading.Thread.join):
                    for thread in threads:
                        step(thread)
            transport.portal_factory = factory
        return director.end(endings)


def hook_fakes() -> None:
    """Those of libraries. The real thing would suspend there."""
    for name in ("unittest.mock", "mock.mock"):
        when_imported(name, _hook_mocks)
    when_imported(
        "httpx", lambda httpx: _suspend_in(httpx.MockTransport, "handle_async_request", lambda _: "MockTransport")
    )


def _hook_mocks(library: Any) -> None:
    _suspend_in(library.AsyncMockMixin, "_execute_mock_call", _name_of_mock)
    after(library._patch, "__enter__", _patched)


def _patched(mock: Any, patch: Any) -> None:
    """A mock of working code that never suspends must not either: that would make up a race."""
    code = getattr(getattr(patch.temp_original, "__func__", patch.temp_original), "__code__", None)
    if isinstance(code, CodeType) and hasattr(type(mock), "_execute_mock_call"):
        operations = {instruction.opname for instruction in dis.get_instructions(code)}
        function = function_in(code)
        does_work = function is not None and bool(function.plan.points) and "NotImplementedError" not in code.co_names
        vars(mock)[_IS_INSTANT] = does_work and operations.isdisjoint({"GET_AWAITABLE", "GET_ANEXT"})


def _name_of_mock(mock: Any) -> str:
    return f"AsyncMock {mock._extract_mock_name()}".removesuffix(" mock")


def _suspend_in(owner: type, name: str, describe: Callable[[Any], str]) -> None:
    original = getattr(owner, name)

    async def method(fake: object, /, *arguments: Any, **options: Any) -> Any:
        if not vars(fake).get(_IS_INSTANT):
            await as_if_real(describe(fake))
        try:
            return await original(fake, *arguments, **options)
        except BaseException as error:
            hide_own_frame(error)
            raise

    setattr(owner, name, method)
