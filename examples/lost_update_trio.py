"""Two deposits read the same balance, so one of them is lost. This one runs on trio."""

import trio


async def write_to_ledger(amount):
    await trio.sleep(0.01)


class Account:
    def __init__(self):
        self.balance = 0

    async def deposit(self, amount):
        balance = self.balance
        await write_to_ledger(amount)
        self.balance = balance + amount


async def main():
    account = Account()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(account.deposit, 10, name="alice")
        nursery.start_soon(account.deposit, 10, name="bob")
    print(f"deposited 20, balance is {account.balance}")


if __name__ == "__main__":
    trio.run(main)
