"""A per-key lock is dropped by its last user."""

import asyncio
import collections
import contextlib

locks, users, totals = {}, collections.Counter(), collections.defaultdict(int)


@contextlib.asynccontextmanager
async def locked(key):
    if key not in locks:
        locks[key] = asyncio.Lock()
    users[key] += 1
    try:
        async with locks[key]:
            yield
    finally:
        users[key] -= 1
        if not users[key]:
            del users[key], locks[key]


async def add(key):
    async with locked(key):
        totals[key] += await asyncio.sleep(0, 1)


async def main():
    await asyncio.gather(*map(add, "aaba"))
    print("SYMPTOM" if locks or totals != {"a": 3, "b": 1} else "CLEAN")


asyncio.run(main())
