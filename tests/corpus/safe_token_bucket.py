"""A token is taken in the same step as the check that ends the wait."""

import asyncio


class Bucket:
    tokens = 0

    async def take(self):
        while self.tokens < 1:
            await asyncio.sleep(0)
        self.tokens -= 1

    async def refill(self):
        for _ in range(3):
            self.tokens = min(2, self.tokens + 1)
            await asyncio.sleep(0)


async def main():
    bucket = Bucket()
    await asyncio.gather(bucket.take(), bucket.take(), bucket.take(), bucket.refill())
    print("SYMPTOM" if bucket.tokens != 0 else "CLEAN")


asyncio.run(main())
