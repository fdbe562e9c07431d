"""The counter is read after the wait."""

import asyncio


class Usage:
    def __init__(self):
        self.prompt_tokens = 0
        self.completion_tokens = 0


class Meter:
    def __init__(self, usage):
        self._usage = usage

    def value(self, kind):
        return getattr(self._usage, f"{kind}_tokens", 0)

    def store(self, kind, value):
        setattr(self._usage, f"{kind}_tokens", value)

    async def count(self, text):
        await asyncio.sleep(0)
        return len(text.split())

    async def charge(self, kind, text):
        self.store(kind, await self.count(text) + self.value(kind))


async def main():
    usage = Usage()
    meter = Meter(usage)
    await asyncio.gather(meter.charge("prompt", "a b"), meter.charge("prompt", "c d e"))
    print("SYMPTOM" if usage.prompt_tokens != 5 else "CLEAN")


asyncio.run(main())
