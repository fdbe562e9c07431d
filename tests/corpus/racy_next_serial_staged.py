"""lost-update: the next number waits in another field while the task is suspended."""

import asyncio


class Journal:
    def __init__(self):
        self.serial = self.upcoming = 0

    async def append(self):
        self.upcoming = self.serial + 1  # first
        await asyncio.sleep(0)
        self.serial = self.upcoming  # then

    async def skip(self):
        self.serial += 10  # other


async def main():
    journal = Journal()
    await asyncio.gather(journal.append(), journal.skip())
    print("SYMPTOM" if journal.serial != 11 else "CLEAN")


asyncio.run(main())
