"""The prepending ends before the measuring."""

import asyncio

logs = {"app": ["new", "old"]}


async def trim(key):
    cut = await asyncio.sleep(0, logs[key].index("old"))
    logs[key] = logs[key][:cut]


async def prepend(key):
    logs[key] = ["newest", *logs[key]]


async def main():
    await asyncio.gather(prepend("app"), trim("app"))
    print("SYMPTOM" if "new" not in logs["app"] else "CLEAN")


asyncio.run(main())
