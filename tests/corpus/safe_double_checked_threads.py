"""Worker threads build one shared client with double-checked locking, and count under the lock."""

import asyncio
import threading
import time


class Registry:
    def __init__(self):
        self._lock = threading.Lock()
        self.uses = 0

    def _build(self):
        time.sleep(0.05)
        return object()

    def client(self):
        if getattr(self, "_client", None) is None:
            with self._lock:
                if not hasattr(self, "_client"):
                    self._client = self._build()
        with self._lock:
            self.uses += 1
        return self._client


async def main():
    registry = Registry()
    clients = await asyncio.gather(*(asyncio.to_thread(registry.client) for _ in range(3)))
    print("CLEAN" if len(set(clients)) == 1 and registry.uses == 3 else "SYMPTOM")


asyncio.run(main())
