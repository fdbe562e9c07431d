"""The await comes before the `+=`."""

import asyncio

import uvloop

received = 0


async def download():
    await asyncio.sleep(0)
    return 5


async def fetch():
    global received
    size = await download()
    received += size


async def main():
    await asyncio.gather(fetch(), fetch())
    print("SYMPTOM" if received != 10 else "CLEAN")


uvloop.run(main())
