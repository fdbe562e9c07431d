"""Plain methods that do little but read and write attributes, between rare awaits."""

import asyncio


class Filter:
    def __init__(self, gain: float) -> None:
        self.gain, self.level, self.peak, self.last = gain, 0.0, 0.0, 0.0
        self.recent: list[float] = []

    def error(self, sample: float) -> float:
        return (sample - self.level) * self.gain

    def feed(self, sample: float) -> None:
        self.level += self.error(sample)
        self.last = sample
        if self.level > self.peak:
            self.peak = self.level
        self.recent.append(self.level)
        if len(self.recent) > 12:
            self.recent.clear()


async def channel(filters: list[Filter], blocks: int) -> None:
    for block in range(blocks):
        for item in filters:
            item.feed(block % 17)
        await asyncio.sleep(0)


async def damp(item: Filter) -> None:
    level = item.level
    await asyncio.sleep(0)
    item.level = level / 2


async def main(scale: float) -> None:
    banks = [[Filter(1 / (2 + index)) for index in range(150)] for _ in range(8)]
    await asyncio.gather(*(channel(filters, int(400 * scale)) for filters in banks))
    await asyncio.gather(damp(banks[0][0]), channel(banks[0], 1))  # the one race
