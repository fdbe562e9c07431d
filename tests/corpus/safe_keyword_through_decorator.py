"""The stale value is passed, and not used for the write."""

import asyncio


def logged(function):
    async def wrapper(*arguments, **options):
        return await function(*arguments, **options)

    return wrapper


class Ledger:
    serial = 0

    @logged
    async def submit(self, *, after):
        await asyncio.sleep(0)
        self.serial += 1


async def submit(ledger):
    await ledger.submit(after=ledger.serial)


async def main():
    ledger = Ledger()
    await asyncio.gather(submit(ledger), submit(ledger))
    print("SYMPTOM" if ledger.serial != 2 else "CLEAN")


asyncio.run(main())
