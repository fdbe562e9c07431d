"""The fix for kops.py: one lock covers both the check and the write."""

import asyncio

clients = {}
clients_lock = asyncio.Lock()


class Client:
    def __init__(self, region):
        self.region = region


async def connect(region):
    await asyncio.sleep(0.01)
    return Client(region)


async def client_for(region):
    async with clients_lock:
        if region not in clients:
            clients[region] = await connect(region)
        return clients[region]


async def main():
    first, second = await asyncio.gather(client_for("eu-west-1"), client_for("eu-west-1"))
    print("one client" if first is second else "two clients")


if __name__ == "__main__":
    asyncio.run(main())
