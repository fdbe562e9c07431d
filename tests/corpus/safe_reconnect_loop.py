"""A failed connection is dropped only if it is still the current one."""

import asyncio


class Client:
    def __init__(self):
        self.connection, self.dials = None, 0
        self.lock = asyncio.Lock()

    async def connected(self):
        async with self.lock:
            if self.connection is None:
                self.dials += 1
                self.connection = await asyncio.sleep(0, {"healthy": self.dials > 1})
            return self.connection

    async def request(self):
        while True:
            connection = await self.connected()
            await asyncio.sleep(0)
            if connection["healthy"]:
                return
            if self.connection is connection:
                self.connection = None


async def main():
    client = Client()
    await asyncio.gather(*(client.request() for _ in range(4)))
    print("SYMPTOM" if client.dials != 2 else "CLEAN")


asyncio.run(main())
