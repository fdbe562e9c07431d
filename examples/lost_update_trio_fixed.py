"""The fix for lost_update_trio.py: hold one lock from the read to the write."""

import trio


async def write_to_ledger(amount):
    await trio.sleep(0.01)


class Account:
    def __init__(self):
        self.balance = 0
        self.lock = trio.Lock()

    async def deposit(self, amount):
        async with self.lock:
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
