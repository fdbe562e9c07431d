"""lost-update: the next sequence number is computed before the wait for the write lock."""

import anyio


class Journal:
    def __init__(self):
        self._last = 0
        self._lock = anyio.Lock()
        self.written = []

    def _frame(self, body):
        return {"seq": self._last + 1, "body": body}  # first

    async def _write(self, frame):
        await anyio.sleep(0.01)
        self.written.append(frame)
        self._last = frame["seq"]  # other, then

    async def append(self, body):
        frame = self._frame(body)
        async with self._lock:
            await self._write(frame)


async def main():
    journal = Journal()
    async with anyio.create_task_group() as group:
        group.start_soon(journal.append, "a")
        group.start_soon(journal.append, "b")
    print("SYMPTOM" if len({frame["seq"] for frame in journal.written}) != 2 else "CLEAN")


anyio.run(main)
