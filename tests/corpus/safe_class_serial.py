"""A lock covers the read and the write."""

import asyncio


class Ticket:
    serial = 0
    lock = asyncio.Lock()

    async def issue(self):
        async with self.lock:
            serial = self.serial
            await asyncio.sleep(0)
            Ticket.serial = serial + 1


async def main():
    await asyncio.gather(Ticket().issue(), Ticket().issue())
    print("SYMPTOM" if Ticket.serial != 2 else "CLEAN")


asyncio.run(main())
