"""`__iter__` walks a copy."""

import asyncio


class Room:
    def __init__(self):
        self.members = {"ann", "bo"}

    def __iter__(self):
        return iter(list(self.members))

    async def join(self, name):
        self.members.add(name)


async def announce(room):
    for _ in room:
        await asyncio.sleep(0)


async def main():
    room = Room()
    errors = await asyncio.gather(announce(room), room.join("cy"), return_exceptions=True)
    print("SYMPTOM" if any(errors) else "CLEAN")


asyncio.run(main())
