"""A race that recurs about a thousand times a second, until the report file shows it."""

import asyncio
import os
import time
from pathlib import Path


class Meter:
    total = 0

    async def add(self) -> None:
        total = self.total
        await asyncio.sleep(0.001)
        self.total = total + 1


async def main(scale: float) -> dict[str, float]:
    meter, report, began = Meter(), Path(os.environ["AWAITSAN_REPORT"]), time.monotonic()
    while '"finding"' not in report.read_text() and time.monotonic() < began + 60:
        await asyncio.gather(meter.add(), meter.add())
    return {"waited": time.monotonic() - began}
