"""Names the web request that a task serves, by its route. The real path may hold secrets, and is never looked at.

Only plain methods are wrapped, because servers inspect the coroutines of an application.
"""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from awaitsan.backends.patching import after, when_imported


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
        # By the address of aiohttp's route. Even between bursts, each request pays for whatever is done here.
        self._of_route: dict[int, tuple[Request, object]] = {}
        self._full_match: object = None

    def install(self) -> None:
        when_imported("starlette.routing", self._patch_starlette)
        when_imported("fastapi.routing", self._patch_fastapi)
        when_imported(
            "aiohttp.web_urldispatcher", lambda home: after(home.UrlMappingMatchInfo, "freeze", self._aiohttp)
        )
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
            after(kind, "matches", self._starlette)

    def _patch_fastapi(self, routing: Any) -> None:
        if hasattr(routing, "_match_api_route"):  # its later releases match an included route without Starlette
            after(routing, "_match_api_route", lambda result, route, scope, _: self._starlette(result, route, scope))

    def _starlette(self, result: Any, route: Any, scope: Any = None) -> None:
        if scope is not None and result[0] is self._full_match:
            address, prefix = _mounted.get()
            path = (prefix if address == id(scope) else "") + route.path
            is_mount = hasattr(route, "routes")
            if is_mount or address:
                _mounted.set((id(scope), path) if is_mount else (0, ""))
            self._begin(scope.get("method", ""), path, "starlette")

    def _aiohttp(self, result: None, match: Any) -> None:
        route = match.route
        if known := self._of_route.get(id(route)):
            serving.set(known[0])
            self._on_routed(known[0])
        elif (resource := route.resource) is not None:
            request = self._begin(route.method, resource.canonical, "aiohttp")
            self._of_route[id(route)] = request, weakref.ref(route, partial(self._of_route.pop, id(route)))

    def _django(self, match: Any, handler: Any, request: Any) -> None:
        self._begin(request.method, "/" + match.route.lstrip("^/"), "django")
