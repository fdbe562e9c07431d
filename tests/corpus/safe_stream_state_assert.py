"""The sender handles a reset stream."""

import asyncio
import enum


class State(enum.Enum):
    OPEN = 1
    RESET = 2


class Stream:
    def __init__(self):
        self.state = State.OPEN
        self.window_open = asyncio.Event()
        self.outbox = []

    def _emit(self, chunk):
        assert self.state is State.OPEN, "data on a closed stream"
        self.outbox.append(chunk)

    async def send(self, chunk):
        await self.window_open.wait()
        if self.state is not State.OPEN:
            return
        self._emit(chunk)

    async def on_reset(self):
        self.state = State.RESET
        self.window_open.set()


async def main():
    stream = Stream()
    results = await asyncio.gather(stream.send(b"body"), stream.on_reset(), return_exceptions=True)
    print("SYMPTOM" if any(results) else "CLEAN")


asyncio.run(main())
