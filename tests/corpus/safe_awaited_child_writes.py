"""The check is repeated in the child."""

import asyncio

accounts = {}
created = []


async def create(name):
    await asyncio.sleep(0)
    if name in accounts:
        return
    created.append(name)
    accounts[name] = object()


async def register(name):
    if name not in accounts:
        await asyncio.create_task(create(name))


async def main():
    await asyncio.gather(register("ann"), register("ann"))
    print("SYMPTOM" if len(created) != 1 else "CLEAN")


asyncio.run(main())
