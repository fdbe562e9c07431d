"""The exit reads the value itself."""

import asyncio

ledger = {"total": 0}


class Charge:
    async def __aenter__(self):
        self.total = ledger["total"]

    async def __aexit__(self, *exception):
        self.total = ledger["total"]
        ledger["total"] = self.total + 1


async def pay():
    async with Charge():
        await asyncio.sleep(0)


async def main():
    await asyncio.gather(pay(), pay())
    print("SYMPTOM" if ledger["total"] != 2 else "CLEAN")


asyncio.run(main())
