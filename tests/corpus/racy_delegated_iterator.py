"""mutated-during-iteration: `__iter__` hands out an iterator over the live set."""

import asyncio


class Room:
    def __init__(self):
        self.members = {"ann", "bo"}

    def __iter__(self):
        return iter(self.members)

    async def join(self, name):
        self.members.add(name)  # other


async def announce(room):
    for _ in room:  # first, then
        await asyncio.sleep(0)


async def main():
    room = Room()
    errors = await asyncio.gather(announce(room), room.join("cy"), return_exceptions=True)
    print("SYMPTOM" if any(errors) else "CLEAN")


asyncio.run(main())
