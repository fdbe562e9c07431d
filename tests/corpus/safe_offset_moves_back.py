"""`max` looks again."""

import asyncio


class Consumer:
    def __init__(self):
        self.committed = 0

    async def commit(self, offset):
        if offset <= self.committed:
            return
        await asyncio.sleep(0)
        self.committed = max(self.committed, offset)


async def main():
    consumer = Consumer()
    await asyncio.gather(consumer.commit(2), consumer.commit(1))
    print("SYMPTOM" if consumer.committed != 2 else "CLEAN")


asyncio.run(main())
