"""A task reads 300 rows for each unit of scale, another changes all that it read, and the first goes on working."""

import asyncio


class Ledger:
    def __init__(self, size: int) -> None:
        self.amounts, self.names = [1] * size, dict.fromkeys(range(size), "")
        self.rate = self.fee = self.sent = 0

    def price(self, amount: int) -> int:
        return amount * self.rate + self.fee

    async def send(self) -> int:
        rows = [(self.names[key], self.price(self.amounts[key])) for key in range(len(self.amounts))]
        await asyncio.sleep(0)
        shares = 0.0
        for name, price in rows:
            shares += self.price(price) / len(self.amounts) + len(self.names) + len(name.strip())
            await self.count()
        return round(shares)

    async def count(self) -> None:
        sent = self.sent
        await asyncio.sleep(0)
        self.sent = sent + 1

    async def revalue(self) -> None:
        self.rate, self.fee = 2, 3
        for key in range(len(self.amounts)):
            self.amounts[key], self.names[key] = 2, "new"


async def main(scale: float) -> None:
    for _ in range(20):
        ledger = Ledger(int(300 * scale))
        await asyncio.gather(ledger.send(), ledger.revalue())
    await asyncio.gather(ledger.count(), ledger.count())  # the one race
