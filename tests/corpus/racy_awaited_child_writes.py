"""check-then-act: the write that a check allowed is made by an awaited child."""

import asyncio

accounts = {}
created = []


async def create(name):
    await asyncio.sleep(0)
    created.append(name)
    accounts[name] = object()  # other, then


async def register(name):
    if name not in accounts:  # first
        await asyncio.create_task(create(name))


async def main():
    await asyncio.gather(register("ann"), register("ann"))
    print("SYMPTOM" if len(created) != 1 else "CLEAN")


asyncio.run(main())
