"""The cursor advances before the yield."""

import asyncio


class Feed:
    def __init__(self):
        self.cursor = 0

    async def pages(self):
        page = self.cursor
        self.cursor = page + 1
        yield page


async def consume(feed):
    async for _ in feed.pages():
        await asyncio.sleep(0)


async def main():
    feed = Feed()
    await asyncio.gather(consume(feed), consume(feed))
    print("SYMPTOM" if feed.cursor != 2 else "CLEAN")


asyncio.run(main())
