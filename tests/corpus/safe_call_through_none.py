"""The writer is kept in a local."""

import asyncio


class Link:
    def __init__(self):
        self.writer = []

    async def send(self, data):
        if (writer := self.writer) is not None:
            await asyncio.sleep(0)
            writer.append(data)

    async def close(self):
        self.writer = None


async def main():
    link = Link()
    outcomes = await asyncio.gather(link.send("hi"), link.close(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
