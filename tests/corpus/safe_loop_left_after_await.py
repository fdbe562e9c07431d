"""The loop is left without advancing its iterator."""

import asyncio

workers = {"a": "idle"}


async def dispatch():
    for name in workers:
        if name.startswith("a"):
            await asyncio.sleep(0)
            return name


async def hire():
    workers["b"] = "idle"


async def main():
    chosen, _ = await asyncio.gather(dispatch(), hire())
    print("SYMPTOM" if chosen != "a" else "CLEAN")


asyncio.run(main())
