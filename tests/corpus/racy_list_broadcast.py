"""mutated-during-iteration: a listener leaves during a broadcast and the next is skipped."""

import asyncio

listeners = ["a", "b", "c"]


async def broadcast():
    reached = []
    for listener in listeners:  # first, then
        await asyncio.sleep(0)
        reached.append(listener)
    return reached


async def leave():
    listeners.remove("a")  # other


async def main():
    reached, _ = await asyncio.gather(broadcast(), leave())
    print("SYMPTOM" if "b" not in reached else "CLEAN")


asyncio.run(main())
