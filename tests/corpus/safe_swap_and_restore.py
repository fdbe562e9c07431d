"""One task saves by a swap, and restores."""

import asyncio
import contextlib


class Client:
    def __init__(self):
        self.timeout = 5

    @contextlib.contextmanager
    def patience(self, seconds):
        usual, self.timeout = self.timeout, seconds
        yield
        self.timeout = usual


async def fetch(client, seconds):
    with client.patience(seconds):
        await asyncio.sleep(0)


async def main():
    client = Client()
    await fetch(client, 1)
    print("SYMPTOM" if client.timeout != 5 else "CLEAN")


asyncio.run(main())
