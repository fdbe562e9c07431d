"""lost-update: a class attribute is read through an instance and written through the class."""

import asyncio


class Ticket:
    serial = 0

    async def issue(self):
        serial = self.serial  # first
        await asyncio.sleep(0)
        Ticket.serial = serial + 1  # other, then


async def main():
    await asyncio.gather(Ticket().issue(), Ticket().issue())
    print("SYMPTOM" if Ticket.serial != 2 else "CLEAN")


asyncio.run(main())
