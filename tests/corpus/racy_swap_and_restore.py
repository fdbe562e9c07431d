"""lost-update: two overrides overlap, and the later one puts the earlier one's value back."""

import asyncio
import contextlib


class Client:
    def __init__(self):
        self.timeout = 5

    @contextlib.contextmanager
    def patience(self, seconds):
        usual, self.timeout = self.timeout, seconds  # first, other
        yield
        self.timeout = usual  # other, then


async def fetch(client, seconds):
    with client.patience(seconds):
        await asyncio.sleep(0)


async def main():
    client = Client()
    await asyncio.gather(fetch(client, 1), fetch(client, 2))
    print("SYMPTOM" if client.timeout != 5 else "CLEAN")


asyncio.run(main())
