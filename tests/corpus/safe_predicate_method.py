"""The predicate is asked after the await."""

import asyncio


class Wallet:
    def __init__(self):
        self.funds = 10

    def covers(self, price):
        return self.funds >= price

    async def buy(self, price):
        await asyncio.sleep(0)
        if not self.covers(price):
            return
        self.funds -= price


async def main():
    wallet = Wallet()
    await asyncio.gather(wallet.buy(8), wallet.buy(8))
    print("SYMPTOM" if wallet.funds < 0 else "CLEAN")


asyncio.run(main())
