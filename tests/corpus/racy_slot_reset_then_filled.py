"""clobbered-write: a second call resets the slot to another value."""

import asyncio


class Slot:
    def reset(self, mark):
        self.content = mark  # first, other


async def wait(slot):
    slot.reset("empty")
    await asyncio.sleep(0)
    return slot.content  # then


async def fill(slot):
    slot.reset("void")


async def main():
    slot = Slot()
    content, _ = await asyncio.gather(wait(slot), fill(slot))
    print("SYMPTOM" if content == "void" else "CLEAN")


asyncio.run(main())
