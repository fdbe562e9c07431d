"""check-then-act: a predicate method approves two withdrawals."""

import asyncio


class Wallet:
    def __init__(self):
        self.funds = 10

    def covers(self, price):
        return self.funds >= price  # first

    async def buy(self, price):
        if not self.covers(price):
            return
        await asyncio.sleep(0)
        self.funds -= price  # other, then


async def main():
    wallet = Wallet()
    await asyncio.gather(wallet.buy(8), wallet.buy(8))
    print("SYMPTOM" if wallet.funds < 0 else "CLEAN")


asyncio.run(main())
