"""lost-update: the old value is shown to the object, and later given to the method that stores it."""

import asyncio


class Catalogue:
    def __init__(self):
        self.edition, self.shown = 0, 0

    def show(self, edition):
        self.shown += 1

    def latest(self, edition):
        return edition + 1

    def refresh(self, edition):
        self.edition = self.latest(edition)  # other, then


async def browse(catalogue):
    edition = catalogue.edition  # first
    catalogue.show(edition)
    await asyncio.sleep(0)
    catalogue.refresh(edition)


async def main():
    catalogue = Catalogue()
    await asyncio.gather(browse(catalogue), browse(catalogue))
    print("SYMPTOM" if catalogue.edition != 2 else "CLEAN")


asyncio.run(main())
