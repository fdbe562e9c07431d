"""mutated-during-iteration: a set grows under a comprehension that awaits."""

import asyncio

import uvloop

peers = {1, 2}


async def poll():
    return [await asyncio.sleep(0, peer) for peer in peers]  # first, then


async def join():
    peers.add(3)  # other


async def main():
    outcomes = await asyncio.gather(poll(), join(), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


uvloop.run(main())
