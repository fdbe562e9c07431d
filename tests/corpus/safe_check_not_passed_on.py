"""A helper branches on the state but does not tell its caller."""

import asyncio

jobs, warnings = [], []


def warn_if_idle():
    if not jobs:
        warnings.append("idle")


async def submit(job):
    warn_if_idle()
    await asyncio.sleep(0)
    jobs.append(job)


async def main():
    await asyncio.gather(submit(1), submit(2))
    print("SYMPTOM" if jobs != [1, 2] else "CLEAN")


asyncio.run(main())
