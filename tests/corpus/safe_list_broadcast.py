"""The broadcast iterates a snapshot."""

import asyncio

listeners = ["a", "b", "c"]


async def broadcast():
    reached = []
    for listener in list(listeners):
        await asyncio.sleep(0)
        reached.append(listener)
    return reached


async def leave():
    listeners.remove("a")


async def main():
    reached, _ = await asyncio.gather(broadcast(), leave())
    print("SYMPTOM" if "b" not in reached else "CLEAN")


asyncio.run(main())
