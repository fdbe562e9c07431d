"""A position from before an await is verified, adjusted, or not disturbed by a pop from the end."""

import asyncio


async def verified(items):
    index = len(items) - 1
    last = items[index]
    await asyncio.sleep(0)
    if items[index] == last:
        del items[index : index + 1]


async def adjusted(items):
    count = len(items)
    await asyncio.sleep(0)
    del items[: min(count, len(items))]


async def from_the_front(items):
    count = len(items) // 2
    await asyncio.sleep(0)
    del items[:count]


async def change(items, how):
    if how == "rotate":
        items.insert(0, 0)
    else:
        items.pop()


async def main():
    results = []
    for cut, how in ((verified, "rotate"), (adjusted, "pop"), (from_the_front, "pop")):
        results.append(items := [1, 2, 3, 4])
        await asyncio.gather(cut(items), change(items, how))
    print("CLEAN" if results == [[0, 1, 2, 3, 4], [], [3]] else "SYMPTOM")


asyncio.run(main())
