"""A batch that could not be sent goes back in front of what arrived meanwhile."""

import asyncio


class Shipper:
    def __init__(self):
        self.buffer = ["a"]

    async def flush(self):
        if not self.buffer:
            return
        batch, self.buffer = self.buffer, []
        accepted = await asyncio.sleep(0, len(batch) > 1)
        if not accepted:
            self.buffer = batch + self.buffer

    async def add(self, line):
        self.buffer.append(line)


async def main():
    shipper = Shipper()
    await asyncio.gather(shipper.flush(), shipper.add("b"))
    print("SYMPTOM" if shipper.buffer != ["a", "b"] else "CLEAN")


asyncio.run(main())
