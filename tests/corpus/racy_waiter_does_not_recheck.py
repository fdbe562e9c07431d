"""check-then-act: a woken waiter takes room that another has taken."""

import asyncio


class Gate:
    def __init__(self):
        self.inside = 1
        self.peak = 1
        self.freed = asyncio.Event()

    async def enter(self):
        if self.inside >= 1:  # first
            self.freed.clear()
            await self.freed.wait()
        self.inside += 1  # other, then
        self.peak = max(self.peak, self.inside)
        await self.leave()

    async def leave(self):
        await asyncio.sleep(0)
        self.inside -= 1
        self.freed.set()


async def main():
    gate = Gate()
    await asyncio.gather(gate.enter(), gate.enter(), gate.leave())
    print("SYMPTOM" if gate.peak > 1 else "CLEAN")


asyncio.run(main())
