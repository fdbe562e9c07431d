"""lost-update: a stale index cuts a value that is read afresh."""

import asyncio

logs = {"app": ["new", "old"]}


async def trim(key):
    cut = await asyncio.sleep(0, logs[key].index("old"))  # first
    logs[key] = logs[key][:cut]  # then


async def prepend(key):
    logs[key] = ["newest", *logs[key]]  # other


async def main():
    await asyncio.gather(trim("app"), prepend("app"))
    print("SYMPTOM" if "new" not in logs["app"] else "CLEAN")


asyncio.run(main())
