"""A key-value service on aiohttp, with its clients in the same process, on loopback."""

import asyncio
import time
from collections import defaultdict

import aiohttp
from aiohttp import web

CLIENTS = 16


class Counters:
    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def increase(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await request.json()
        async with self.locks[name]:
            value = await self.add(name, body["by"])
        return web.json_response({"was": value})

    async def add(self, name: str, amount: int) -> int:
        value = self.values.get(name, 0)
        await asyncio.sleep(0)
        self.values[name] = value + amount
        return value


async def client(session: aiohttp.ClientSession, number: int, requests: int, latencies: list[float]) -> None:
    for index in range(requests):
        began = time.perf_counter()
        async with session.post(f"/counters/c{(number * 7 + index) % 24}", json={"by": 1}) as response:
            await response.json()
        latencies.append(time.perf_counter() - began)


async def main(scale: float) -> dict[str, float]:
    counters, app = Counters(), web.Application()
    app.router.add_post("/counters/{name}", counters.increase)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    latencies: list[float] = []
    async with aiohttp.ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
        await asyncio.gather(*(client(session, n, int(120 * scale), latencies) for n in range(CLIENTS)))
    await runner.cleanup()
    assert sum(counters.values.values()) == len(latencies)
    await asyncio.gather(counters.add("c0", 1), counters.add("c0", 1))  # the one race
    return {"p99": sorted(latencies)[len(latencies) * 99 // 100]}
