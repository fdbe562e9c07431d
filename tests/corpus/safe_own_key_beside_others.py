"""Each task stores a key of its own in one dict, and later uses the dict as a whole."""

import asyncio

waiting = {}


async def wait(name):
    waiting[name] = True
    await asyncio.sleep(0)
    names = list(waiting)
    del waiting[name]
    return name in names


async def main():
    print("CLEAN" if all(await asyncio.gather(*map(wait, "abc"))) else "SYMPTOM")


asyncio.run(main())
