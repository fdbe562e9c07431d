"""lost-update: `+= await` on a property reads it before the await."""

import asyncio


class Wallet:
    def __init__(self):
        self._cents = 0

    @property
    def cents(self):
        return self._cents  # first

    @cents.setter
    def cents(self, value):
        self._cents = value  # other, then


async def top_up(wallet):
    wallet.cents += await asyncio.sleep(0, 5)


async def main():
    wallet = Wallet()
    await asyncio.gather(top_up(wallet), top_up(wallet))
    print("CLEAN" if wallet.cents == 10 else "SYMPTOM")


asyncio.run(main())
