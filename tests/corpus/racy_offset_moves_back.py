"""check-then-act: an offset that was ahead when checked is committed behind a later one."""

import asyncio


class Consumer:
    def __init__(self):
        self.committed = 0

    async def commit(self, offset):
        if offset <= self.committed:  # first
            return
        await asyncio.sleep(0)
        self.committed = offset  # other, then


async def main():
    consumer = Consumer()
    await asyncio.gather(consumer.commit(2), consumer.commit(1))
    print("SYMPTOM" if consumer.committed != 2 else "CLEAN")


asyncio.run(main())
