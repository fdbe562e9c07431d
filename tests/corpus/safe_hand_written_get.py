"""The lookup comes after the await."""

import asyncio

scores = {}


def score_of(name):
    if name not in scores:
        return 0
    return scores[name]


async def award(name):
    await asyncio.sleep(0)
    score = score_of(name)
    scores[name] = score + 1


async def main():
    await asyncio.gather(award("ann"), award("ann"))
    print("SYMPTOM" if scores["ann"] != 2 else "CLEAN")


asyncio.run(main())
