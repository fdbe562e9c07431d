"""Tasks remove themselves from the set that the shutdown loop copies."""

import asyncio

tasks = set()


def spawn(coroutine):
    task = asyncio.create_task(coroutine)
    tasks.add(task)
    task.add_done_callback(tasks.discard)


async def step(remaining):
    await asyncio.sleep(0)
    if remaining:
        spawn(step(remaining - 1))


async def main():
    spawn(step(3))
    while tasks:
        await asyncio.gather(*tasks)
        await asyncio.sleep(0)
    tasks.clear()
    print("SYMPTOM" if tasks else "CLEAN")


asyncio.run(main())
