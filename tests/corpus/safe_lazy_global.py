"""The check is repeated under a lock."""

import asyncio

client = None
opened = []
lock = asyncio.Lock()


async def connect():
    await asyncio.sleep(0)
    opened.append(object())
    return opened[-1]


async def get_client():
    global client
    if client is None:
        async with lock:
            if client is None:
                client = await connect()
    return client


async def main():
    await asyncio.gather(get_client(), get_client())
    print("SYMPTOM" if len(opened) != 1 else "CLEAN")


asyncio.run(main())
