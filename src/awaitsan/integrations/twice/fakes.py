"""Makes the fakes of libraries act more like the real thing, in an experiment: they suspend, and answer both twins."""

import dis
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import Any

from awaitsan.backends.patching import after, when_imported
from awaitsan.faults import hide_own_frame
from awaitsan.integrations.twice import calls
from awaitsan.watching.sites import function_in

_IS_INSTANT, _ANSWERS = "_awaitsan_is_instant", "_awaitsan_answers"


def install() -> None:
    for name in ("unittest.mock", "mock.mock"):
        when_imported(name, _hook_mocks)
    when_imported("httpx", _hook_httpx)


def _hook_mocks(library: Any) -> None:
    _replace(library.AsyncMockMixin, "_execute_mock_call", _name_of_mock, _answer)
    after(library._patch, "__enter__", _patched)


def _hook_httpx(httpx: Any) -> None:
    """A real request would suspend, whichever library stands in for the network. One `send` may make several."""

    def name_of_transport(client: Any) -> str:
        return "" if isinstance(client._transport, httpx.MockTransport) else type(client._transport).__name__

    _replace(httpx.MockTransport, "handle_async_request", lambda _: "MockTransport")
    _replace(httpx.AsyncClient, "_send_single_request", name_of_transport)


def _patched(mock: Any, patch: Any) -> None:
    """A mock of working code that never suspends must not either: that would make up a race."""
    code = getattr(getattr(patch.temp_original, "__func__", patch.temp_original), "__code__", None)
    if isinstance(code, CodeType) and hasattr(type(mock), "_execute_mock_call"):
        operations = {instruction.opname for instruction in dis.get_instructions(code)}
        function = function_in(code)
        does_work = function is not None and bool(function.plan.points) and "NotImplementedError" not in code.co_names
        vars(mock)[_IS_INSTANT] = does_work and operations.isdisjoint({"GET_AWAITABLE", "GET_ANEXT"})


def _name_of_mock(mock: Any) -> str:
    return "" if vars(mock).get(_IS_INSTANT) else f"AsyncMock {mock._extract_mock_name()}".removesuffix(" mock")


async def _answer(mock: object, call: Awaitable[object]) -> object:
    """A list of `side_effect`s is meant for one call. Where it has run out, a twin gets what the other got."""
    twin = calls.twin_number.get()
    if twin is None:
        return await call
    answers: dict[int, list[object]] = vars(mock).setdefault(_ANSWERS, {0: [], 1: []})
    mine, theirs = answers[twin], answers[1 - twin]
    try:
        mine.append(await call)
    except StopAsyncIteration:
        if len(mine) >= len(theirs):
            raise
        mine.append(theirs[len(mine)])
    return mine[-1]


def _replace(
    owner: type, name: str, describe: Callable[[Any], str], finish: Callable[[object, Any], Any] = lambda _, call: call
) -> None:
    """The method suspends first, unless `describe` gives it no name."""
    original = getattr(owner, name)

    async def method(fake: object, /, *arguments: Any, **options: Any) -> Any:
        if described := describe(fake):
            await calls.as_if_real(described)
        try:
            return await finish(fake, original(fake, *arguments, **options))
        except BaseException as error:
            hide_own_frame(error)
            raise

    setattr(owner, name, method)
