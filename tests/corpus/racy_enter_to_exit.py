"""lost-update: a value read in `__aenter__` is written back in `__aexit__`."""

import asyncio

ledger = {"total": 0}


class Charge:
    async def __aenter__(self):
        self.total = ledger["total"]  # first

    async def __aexit__(self, *exception):
        ledger["total"] = self.total + 1  # other, then


async def pay():
    async with Charge():
        await asyncio.sleep(0)


async def main():
    await asyncio.gather(pay(), pay())
    print("SYMPTOM" if ledger["total"] != 2 else "CLEAN")


asyncio.run(main())
