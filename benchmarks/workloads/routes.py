"""A Starlette router with 100 routes, called with no server, so that routing is most of the work."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, Router
from starlette.types import Message

ROUTES = 100
visits = {"all": 0}


async def visit(request: Request) -> JSONResponse:
    before = visits["all"]
    await asyncio.sleep(0)
    visits["all"] = before + 1
    return JSONResponse({"user": request.path_params["user"]})


async def receive() -> Message:
    return {"type": "http.request"}


async def send(message: Message) -> None:
    assert message.get("status", 200) == 200


async def main(scale: float) -> None:
    router = Router([Route(f"/page{number}/{{user}}", visit) for number in range(ROUTES)])

    def get(number: int) -> asyncio.Task[None]:
        scope = {"type": "http", "method": "GET", "path": f"/page{number % ROUTES}/ann", "headers": []}
        return asyncio.create_task(router(scope, receive, send))

    for number in range(int(5000 * scale)):
        await get(number)
    await asyncio.gather(get(0), get(1))  # the one race
