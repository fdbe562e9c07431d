"""The only consumer removes a prefix that appends cannot move."""

import asyncio


class Reader:
    def __init__(self):
        self.chunks = []
        self.ready = asyncio.Event()

    def feed(self, chunk):
        self.chunks.append(chunk)
        self.ready.set()

    async def read(self):
        if not self.chunks:
            self.ready.clear()
            await self.ready.wait()
        return self.chunks.pop(0)


async def main():
    reader = Reader()
    for chunk in "ab":
        asyncio.get_running_loop().call_soon(reader.feed, chunk)
    print("SYMPTOM" if [await reader.read(), await reader.read()] != ["a", "b"] else "CLEAN")


asyncio.run(main())
