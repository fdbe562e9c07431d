"""mutated-during-iteration: `or ()` gives the live set."""

import asyncio


class Room:
    def __init__(self):
        self.members = {"ann", "bob"}

    async def greet(self):
        for _ in self.members or ():  # first, then
            await asyncio.sleep(0)

    async def join(self):
        self.members.add("cy")  # other


async def main():
    room = Room()
    outcomes = await asyncio.gather(room.greet(), room.join(), return_exceptions=True)
    print("SYMPTOM" if any(outcomes) else "CLEAN")


asyncio.run(main())
