"""The fix for lost_update.py: read the balance after the await."""

import asyncio


async def write_to_ledger(amount):
    await asyncio.sleep(0.01)


class Account:
    def __init__(self):
        self.balance = 0

    async def deposit(self, amount):
        await write_to_ledger(amount)
        self.balance += amount


async def main():
    account = Account()
    await asyncio.gather(account.deposit(10), account.deposit(10))
    print(f"deposited 20, balance is {account.balance}")


if __name__ == "__main__":
    asyncio.run(main())
