"""clobbered-write: a flag is reset by the same function in another task."""

import asyncio


class Importer:
    async def run(self, rows):
        self.failed = False  # first, other
        if None in rows:
            self.failed = True  # first
        await asyncio.sleep(0)
        if self.failed:  # then
            return "rolled back"
        return "committed"


async def main():
    importer = Importer()
    outcome, _ = await asyncio.gather(importer.run([None]), importer.run([1]))
    print("SYMPTOM" if outcome == "committed" else "CLEAN")


asyncio.run(main())
