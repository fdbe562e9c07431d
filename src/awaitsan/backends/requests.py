"""Names the web request that a task serves, by its route. The real path may hold secrets, and is never looked at.

Only plain methods are wrapped, because servers inspect the coroutines of an application. Each request pays for that,
even between bursts. So where a public interface fixes the parameters, the wrapper spells them out, which costs least.
"""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NamedTuple

from awaitsan.backends.patching import after, when_imported
from awaitsan.faults import fault, hide_own_frame


class Request(NamedTuple):
    method: str
    route: str
    framework: str  # the package that routed it

    def __str__(self) -> str:
        return f"{self.method} {self.route}".removeprefix("* ")


_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})  # a client can make up others
serving: ContextVar[Request | None] = ContextVar("awaitsan.request", default=None)
_mounted: ContextVar[tuple[int, str]] = ContextVar("awaitsan.mount", default=(0, ""))


class Requests:
    def __init__(self, on_routed: Callable[[Request], None]) -> None:
        self._on_routed = on_routed
        self._of_route: dict[int, tuple[Request, object]] = {}  # by the address of aiohttp's route
        self._full_match: object = None

    def install(self) -> None:
        when_imported("starlette.routing", self._patch_starlette)
        when_imported("fastapi.routing", self._patch_fastapi)
        when_imported("aiohttp.web_urldispatcher", lambda home: self._patch_aiohttp(home.UrlMappingMatchInfo))
        when_imported(
            "django.core.handlers.base", lambda home: after(home.BaseHandler, "resolve_request", self._django)
        )

    def _begin(self, method: str, route: str, framework: str) -> Request:
        request = tuple.__new__(Request, (method if method in _METHODS else "*", route, framework))
        serving.set(request)
        self._on_routed(request)
        return request

    def _patch_starlette(self, routing: Any) -> None:
        self._full_match = routing.Match.FULL
        for kind in (routing.Route, routing.WebSocketRoute, routing.Mount):
            self._patch_matches(kind)

    def _patch_matches(self, kind: Any) -> None:
        """A router asks each of its routes in turn."""
        original, full_match, note = kind.matches, self._full_match, self._starlette

        @wraps(original)
        def matches(self: object, scope: object) -> object:
            try:
                result = original(self, scope)
            except BaseException as error:
                hide_own_frame(error)
                raise
            try:
                if result[0] is full_match:
                    note(result, self, scope)
            except Exception as error:
                fault(error)
            return result

        kind.matches = matches

    def _patch_fastapi(self, routing: Any) -> None:
        if hasattr(routing, "_match_api_route"):  # its later releases match an included route without Starlette
            after(routing, "_match_api_route", lambda result, route, scope, _: self._starlette(result, route, scope))

    def _starlette(self, result: Any, route: Any, scope: Any) -> None:
        if result[0] is self._full_match:
            address, prefix = _mounted.get()
            path = (prefix if address == id(scope) else "") + route.path
            is_mount = hasattr(route, "routes")
            if is_mount or address:
                _mounted.set((id(scope), path) if is_mount else (0, ""))
            self._begin(scope.get("method", ""), path, "starlette")

    def _patch_aiohttp(self, kind: Any) -> None:
        original, of_route, on_routed, note = kind.freeze, self._of_route, self._on_routed, self._aiohttp

        @wraps(original)
        def freeze(self: Any) -> None:
            original(self)
            try:
                if known := of_route.get(id(self.route)):
                    serving.set(known[0])
                    on_routed(known[0])
                else:
                    note(self.route)
            except Exception as error:
                fault(error)

        kind.freeze = freeze

    def _aiohttp(self, route: Any) -> None:
        if (resource := route.resource) is not None:
            request = self._begin(route.method, resource.canonical, "aiohttp")
            self._of_route[id(route)] = request, weakref.ref(route, partial(self._of_route.pop, id(route)))

    def _django(self, match: Any, handler: Any, request: Any) -> None:
        self._begin(request.method, "/" + match.route.lstrip("^/"), "django")
