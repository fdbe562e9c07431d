"""lost-update: a default chosen by a membership test is stale."""

import asyncio

scores = {}


def score_of(name):
    if name not in scores:  # first
        return 0
    return scores[name]


async def award(name):
    score = score_of(name)
    await asyncio.sleep(0)
    scores[name] = score + 1  # other, then


async def main():
    await asyncio.gather(award("ann"), award("ann"))
    print("SYMPTOM" if scores["ann"] != 2 else "CLEAN")


asyncio.run(main())
