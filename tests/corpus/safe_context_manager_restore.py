"""The count is read on exit."""

import asyncio
import contextlib


class Tracer:
    def __init__(self):
        self.finished = 0

    @contextlib.asynccontextmanager
    async def span(self):
        yield
        finished = self.finished
        self.finished = finished + 1


async def handle(tracer):
    async with tracer.span():
        await asyncio.sleep(0)


async def main():
    tracer = Tracer()
    await asyncio.gather(handle(tracer), handle(tracer))
    print("SYMPTOM" if tracer.finished != 2 else "CLEAN")


asyncio.run(main())
