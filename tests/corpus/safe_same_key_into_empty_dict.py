"""The key is looked at again after the wait."""

import asyncio

pools, opened = {}, []


def connect():
    opened.append(object())
    return opened[-1]


async def start():
    if not pools:
        await asyncio.sleep(0)
        pools["main"] = pools.get("main") or connect()


async def main():
    await asyncio.gather(start(), start())
    print("CLEAN" if len(opened) == 1 else "SYMPTOM")


asyncio.run(main())
