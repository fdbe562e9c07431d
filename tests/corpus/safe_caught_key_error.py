"""`setdefault` keeps the first entry."""

import asyncio
import collections

rooms = collections.OrderedDict()


async def room(name):
    try:
        return rooms[name]
    except KeyError:
        await asyncio.sleep(0)
        rooms.setdefault(name, [])
        return rooms[name]


async def main():
    one, two = await asyncio.gather(room("a"), room("a"))
    print("SYMPTOM" if one is not two else "CLEAN")


asyncio.run(main())
