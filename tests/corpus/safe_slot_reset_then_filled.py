"""Both calls reset the slot alike, and what is read later is a message."""

import asyncio


class Slot:
    def reset(self, mark):
        self.content = mark


async def wait(slot):
    slot.reset("empty")
    await asyncio.sleep(0)
    return slot.content


async def fill(slot):
    slot.reset("empty")
    slot.content = "filled"


async def main():
    slot = Slot()
    content, _ = await asyncio.gather(wait(slot), fill(slot))
    print("SYMPTOM" if content == "void" else "CLEAN")


asyncio.run(main())
