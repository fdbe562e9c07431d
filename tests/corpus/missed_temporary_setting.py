"""clobbered-write: a temporary setting leaks to a task that only reads it."""

import asyncio


class Client:
    verify = True


async def insecure_fetch(client):
    client.verify = False  # first
    await asyncio.sleep(0)
    client.verify = True  # then


async def fetch(client):
    return client.verify  # other


async def main():
    client = Client()
    _, verified = await asyncio.gather(insecure_fetch(client), fetch(client))
    print("SYMPTOM" if not verified else "CLEAN")


asyncio.run(main())
