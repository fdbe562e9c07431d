"""The next number is worked out after the await."""

import asyncio


class Journal:
    def __init__(self):
        self.serial = self.upcoming = 0

    async def append(self):
        await asyncio.sleep(0)
        self.upcoming = self.serial + 1
        self.serial = self.upcoming

    async def skip(self):
        self.serial += 10


async def main():
    journal = Journal()
    await asyncio.gather(journal.append(), journal.skip())
    print("SYMPTOM" if journal.serial != 11 else "CLEAN")


asyncio.run(main())
