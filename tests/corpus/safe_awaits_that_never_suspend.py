"""A check and act through an async in-memory backend, with no suspension between."""

import asyncio


class MemoryBackend:
    def __init__(self):
        self._data = {}

    async def get(self, key):
        return self._data.get(key)

    async def set(self, key, value):
        self._data[key] = value


async def admit(backend, client, limit):
    await asyncio.sleep(0)
    hits = await backend.get(client) or 0
    if hits >= limit:
        return False
    await backend.set(client, hits + 1)
    await asyncio.sleep(0)
    return True


async def main():
    backend = MemoryBackend()
    admitted = await asyncio.gather(*(admit(backend, "ann", 2) for _ in range(4)))
    print("CLEAN" if sum(admitted) == 2 else "SYMPTOM")


asyncio.run(main())
