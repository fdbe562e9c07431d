"""check-then-act: two tasks both find no client and both connect."""

import asyncio

client = None
opened = []


async def connect():
    await asyncio.sleep(0)
    opened.append(object())
    return opened[-1]


async def get_client():
    global client
    if client is None:  # first
        client = await connect()  # other, then
    return client


async def main():
    await asyncio.gather(get_client(), get_client())
    print("SYMPTOM" if len(opened) != 1 else "CLEAN")


asyncio.run(main())
