"""It is computed under the lock."""

import anyio


class Journal:
    def __init__(self):
        self._last = 0
        self._lock = anyio.Lock()
        self.written = []

    def _frame(self, body):
        return {"seq": self._last + 1, "body": body}

    async def _write(self, frame):
        await anyio.sleep(0.01)
        self.written.append(frame)
        self._last = frame["seq"]

    async def append(self, body):
        async with self._lock:
            frame = self._frame(body)
            await self._write(frame)


async def main():
    journal = Journal()
    async with anyio.create_task_group() as group:
        group.start_soon(journal.append, "a")
        group.start_soon(journal.append, "b")
    print("SYMPTOM" if len({frame["seq"] for frame in journal.written}) != 2 else "CLEAN")


anyio.run(main)
