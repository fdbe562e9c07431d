"""check-then-act: two guests take the last seat."""

import asyncio

seats = []


async def book(guest):
    if len(seats) < 1:  # first
        await asyncio.sleep(0)
        seats.append(guest)  # other, then


async def main():
    await asyncio.gather(book("ann"), book("bob"))
    print("SYMPTOM" if len(seats) > 1 else "CLEAN")


asyncio.run(main())
