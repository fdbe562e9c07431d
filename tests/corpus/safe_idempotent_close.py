"""The closed flag is claimed in the same step as its check."""

import asyncio


class Stream:
    def __init__(self):
        self.closed, self.transport, self.flushes = False, object(), 0

    async def close(self):
        if self.closed:
            return
        self.closed = True
        await asyncio.sleep(0)
        self.flushes += 1
        self.transport = None


async def main():
    stream = Stream()
    await asyncio.gather(stream.close(), stream.close())
    print("SYMPTOM" if stream.flushes != 1 else "CLEAN")


asyncio.run(main())
