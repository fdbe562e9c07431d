"""The amount is awaited first."""

import asyncio


class Wallet:
    def __init__(self):
        self._cents = 0

    @property
    def cents(self):
        return self._cents

    @cents.setter
    def cents(self, value):
        self._cents = value


async def top_up(wallet):
    amount = await asyncio.sleep(0, 5)
    wallet.cents += amount


async def main():
    wallet = Wallet()
    await asyncio.gather(top_up(wallet), top_up(wallet))
    print("CLEAN" if wallet.cents == 10 else "SYMPTOM")


asyncio.run(main())
