"""check-then-act: a checked writer is None by the time it is used."""

import asyncio


class Link:
    def __init__(self):
        self.writer = []

    async def send(self, data):
        if self.writer is not None:  # first
            await asyncio.sleep(0)
            self.writer.append(data)  # then

    async def close(self):
        self.writer = None  # other


async def main():
    link = Link()
    outcomes = await asyncio.gather(link.send("hi"), link.close(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
