"""check-then-act: `if self` asks `__len__`, and the last item is taken meanwhile."""

import asyncio


class Pool:
    def __init__(self):
        self.idle = ["connection"]

    def __len__(self):
        return len(self.idle)  # first

    async def take(self):
        if self:
            await asyncio.sleep(0)
            self.idle.pop()  # other, then


async def main():
    pool = Pool()
    errors = await asyncio.gather(pool.take(), pool.take(), return_exceptions=True)
    print("SYMPTOM" if any(errors) else "CLEAN")


asyncio.run(main())
