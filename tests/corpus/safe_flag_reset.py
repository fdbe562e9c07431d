"""The flag is a local."""

import asyncio


class Importer:
    async def run(self, rows):
        failed = False
        if None in rows:
            failed = True
        await asyncio.sleep(0)
        if failed:
            return "rolled back"
        return "committed"


async def main():
    importer = Importer()
    outcome, _ = await asyncio.gather(importer.run([None]), importer.run([1]))
    print("SYMPTOM" if outcome == "committed" else "CLEAN")


asyncio.run(main())
