"""The figure is read after the job."""

import asyncio
import threading


class Meter:
    def __init__(self):
        self.units = 0

    def record(self):
        self.units += 5


async def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


async def main():
    meter = Meter()
    await in_thread(meter.record)
    units = meter.units
    meter.units = units + 1
    print("SYMPTOM" if meter.units != 6 else "CLEAN")


asyncio.run(main())
