"""After a bug in kOps: a global cache of clients, whose first fix locked the write but not the read."""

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
    if region not in clients:
        client = await connect(region)
        async with clients_lock:
            clients[region] = client
    return clients[region]


async def main():
    first, second = await asyncio.gather(client_for("eu-west-1"), client_for("eu-west-1"))
    print("one client" if first is second else "two clients")


if __name__ == "__main__":
    asyncio.run(main())
