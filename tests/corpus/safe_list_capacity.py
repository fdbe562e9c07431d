"""The length is checked again."""

import asyncio

seats = []


async def book(guest):
    if len(seats) < 1:
        await asyncio.sleep(0)
        if len(seats) >= 1:
            return
        seats.append(guest)


async def main():
    await asyncio.gather(book("ann"), book("bob"))
    print("SYMPTOM" if len(seats) > 1 else "CLEAN")


asyncio.run(main())
