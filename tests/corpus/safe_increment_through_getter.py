"""Each round reads through a getter and stores in one step."""

import asyncio


class Counter:
    count = 0

    def read(self):
        return self.count

    async def add_three(self):
        for _ in range(3):
            count = self.read()
            self.count = count + 1
            await asyncio.sleep(0)


async def main():
    counter = Counter()
    await asyncio.gather(counter.add_three(), counter.add_three())
    print("CLEAN" if counter.count == 6 else "SYMPTOM")


asyncio.run(main())
