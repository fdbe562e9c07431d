"""The item is taken in the step that checked."""

import asyncio


class Pool:
    def __init__(self):
        self.idle = ["connection"]

    def __len__(self):
        return len(self.idle)

    async def take(self):
        if self:
            self.idle.pop()
            await asyncio.sleep(0)


async def main():
    pool = Pool()
    errors = await asyncio.gather(pool.take(), pool.take(), return_exceptions=True)
    print("SYMPTOM" if any(errors) else "CLEAN")


asyncio.run(main())
