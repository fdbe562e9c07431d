"""The flush keeps the exporter in a local."""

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
        exporter = self.exporter
        await exporter.write(batch)
        return exporter.acknowledge(batch)

    async def disable(self):
        self.exporter = None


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
