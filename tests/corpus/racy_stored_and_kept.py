"""lost-update: a value is stored, kept, and later stored again with a change."""

import asyncio


class Job:
    tags = ()


async def start(job):
    tags = ("new",)
    job.tags = tags  # first
    await asyncio.sleep(0)
    job.tags = (*tags, "started")  # then


async def flag(job):
    job.tags += ("urgent",)  # other


async def main():
    job = Job()
    await asyncio.gather(start(job), flag(job))
    print("SYMPTOM" if "urgent" not in job.tags else "CLEAN")


asyncio.run(main())
