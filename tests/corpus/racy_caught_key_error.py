"""check-then-act: a caught KeyError makes two tasks create one entry."""

import asyncio
import collections

rooms = collections.OrderedDict()


async def room(name):
    try:
        return rooms[name]  # first
    except KeyError:
        await asyncio.sleep(0)
        rooms[name] = []  # other, then
        return rooms[name]


async def main():
    one, two = await asyncio.gather(room("a"), room("a"))
    print("SYMPTOM" if one is not two else "CLEAN")


asyncio.run(main())
