"""A method was shown the old value. That does not make all that its object stores later depend on it."""

import asyncio


class Catalogue:
    def __init__(self):
        self.edition, self.shown = 0, 0

    def show(self, edition):
        self.shown += 1

    def latest(self):
        return self.shown + 100

    def refresh(self):
        self.edition = self.latest()


async def browse(catalogue):
    edition = catalogue.edition
    catalogue.show(edition)
    await asyncio.sleep(0)
    catalogue.refresh()


async def main():
    catalogue = Catalogue()
    await asyncio.gather(browse(catalogue), browse(catalogue))
    print("SYMPTOM" if catalogue.edition != 102 else "CLEAN")


asyncio.run(main())
