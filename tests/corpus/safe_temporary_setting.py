"""The setting is changed on a private object."""

import asyncio


class Client:
    verify = True


async def insecure_fetch(client):
    client = Client()
    client.verify = False
    await asyncio.sleep(0)
    client.verify = True


async def fetch(client):
    return client.verify


async def main():
    client = Client()
    _, verified = await asyncio.gather(insecure_fetch(client), fetch(client))
    print("SYMPTOM" if not verified else "CLEAN")


asyncio.run(main())
