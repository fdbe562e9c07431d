"""A popped connection is the task's own, and a slot is claimed with its check."""

import asyncio
import collections
import contextlib


class Pool:
    def __init__(self, limit):
        self.limit, self.size = limit, 0
        self.idle = collections.deque()
        self.waiters = collections.deque()

    async def acquire(self):
        while True:
            if self.idle:
                return self.idle.popleft()
            if self.size < self.limit:
                self.size += 1
                try:
                    return await asyncio.sleep(0, {"uses": 0})
                except BaseException:
                    self.size -= 1
                    raise
            waiter = asyncio.get_running_loop().create_future()
            self.waiters.append(waiter)
            await waiter

    @contextlib.asynccontextmanager
    async def connection(self):
        connection = await self.acquire()
        try:
            yield connection
        finally:
            self.idle.append(connection)
            if self.waiters:
                self.waiters.popleft().set_result(None)


async def query(pool):
    async with pool.connection() as connection:
        uses = connection["uses"]
        await asyncio.sleep(0)
        connection["uses"] = uses + 1


async def main():
    pool = Pool(2)
    await asyncio.gather(*(query(pool) for _ in range(7)))
    print("SYMPTOM" if pool.size != 2 or sum(each["uses"] for each in pool.idle) != 7 else "CLEAN")


asyncio.run(main())
