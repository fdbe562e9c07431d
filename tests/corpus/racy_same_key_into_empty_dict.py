"""check-then-act: both tasks find the dict empty, and fill the same key."""

import asyncio

pools, opened = {}, []


def connect():
    opened.append(object())
    return opened[-1]


async def start():
    if not pools:  # first
        await asyncio.sleep(0)
        pools["main"] = connect()  # other, then


async def main():
    await asyncio.gather(start(), start())
    print("CLEAN" if len(opened) == 1 else "SYMPTOM")


asyncio.run(main())
