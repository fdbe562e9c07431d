"""Rebinding a local ends its staleness."""

import asyncio

counts = {"jobs": 0}


async def count():
    jobs = counts["jobs"]
    await asyncio.sleep(0, jobs)
    jobs = counts["jobs"]
    counts["jobs"] = jobs + 1


async def main():
    await asyncio.gather(count(), count())
    print("SYMPTOM" if counts["jobs"] != 2 else "CLEAN")


asyncio.run(main())
