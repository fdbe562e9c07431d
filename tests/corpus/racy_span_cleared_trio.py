"""failed-use: a reload sets the exporter to None mid-flush, and a catch-all logs the error."""

import trio
import trio.testing


class Exporter:
    async def write(self, batch):
        await trio.sleep(0.01)

    def acknowledge(self, batch):
        return len(batch)


class Pipeline:
    def __init__(self):
        self.exporter = Exporter()

    async def flush(self, batch):
        await self.exporter.write(batch)  # first
        return self.exporter.acknowledge(batch)  # then

    async def disable(self):
        self.exporter = None  # other


async def supervised(log, function, *args):
    try:
        await function(*args)
    except Exception as error:
        log.append(repr(error))


async def main():
    pipeline, log = Pipeline(), []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(supervised, log, pipeline.flush, ["span"])
        await trio.testing.wait_all_tasks_blocked()
        nursery.start_soon(supervised, log, pipeline.disable)
    print("SYMPTOM" if log else "CLEAN")


trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0.05))
