"""The check only decides whether to pause before an unconditional append."""

import asyncio

outbox = []


async def send(message):
    if len(outbox) > 1:
        await asyncio.sleep(0)
    outbox.append(message)


async def drain():
    outbox.clear()


async def main():
    await asyncio.gather(send("a"), send("b"), send("c"), drain())
    print("SYMPTOM" if outbox != ["c"] else "CLEAN")


asyncio.run(main())
