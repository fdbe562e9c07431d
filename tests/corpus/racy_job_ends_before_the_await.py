"""lost-update: a job has ended by the time it is awaited, so the task never suspends."""

import asyncio
import threading


class Meter:
    def __init__(self):
        self.units = 0

    def record(self):
        self.units += 5  # other


async def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


async def main():
    meter = Meter()
    units = meter.units  # first
    await in_thread(meter.record)
    meter.units = units + 1  # then
    print("SYMPTOM" if meter.units != 6 else "CLEAN")


asyncio.run(main())
