"""10,000 short tasks for each unit of scale, twenty at a time, as a server would run them, with no sockets."""

import asyncio


class Sessions:
    def __init__(self) -> None:
        self.lock: asyncio.Lock | asyncio.Semaphore = asyncio.Lock()
        self.served = 0
        self.active: dict[int, str] = {}

    async def handle(self, number: int) -> None:
        self.active[number] = "busy"
        async with self.lock:
            served = self.served
            await asyncio.sleep(0)
            self.served = served + 1
        del self.active[number]


async def main(scale: float) -> None:
    sessions = Sessions()
    for start in range(0, int(10_000 * scale), 20):
        await asyncio.gather(*map(sessions.handle, range(start, start + 20)))
    sessions.lock = asyncio.Semaphore(2)
    await asyncio.gather(sessions.handle(0), sessions.handle(1))  # the one race
