"""The stored value is read again."""

import asyncio


class Job:
    tags = ()


async def start(job):
    tags = ("new",)
    job.tags = tags
    await asyncio.sleep(0)
    tags = job.tags
    job.tags = (*tags, "started")


async def flag(job):
    job.tags += ("urgent",)


async def main():
    job = Job()
    await asyncio.gather(start(job), flag(job))
    print("SYMPTOM" if "urgent" not in job.tags else "CLEAN")


asyncio.run(main())
