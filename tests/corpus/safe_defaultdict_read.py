"""`get` inserts nothing."""

import asyncio
import collections

topics = collections.defaultdict(list, news=["ann"])


async def ping():
    for _ in topics.values():
        await asyncio.sleep(0)


async def audience(topic):
    return len(topics.get(topic, ()))


async def main():
    outcomes = await asyncio.gather(ping(), audience("sport"), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
