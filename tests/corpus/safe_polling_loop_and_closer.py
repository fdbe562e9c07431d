"""A polling loop and its closer store the same constant."""

import asyncio


class Poller:
    running = True

    async def poll(self):
        while self.running:
            reply = await asyncio.sleep(0, "bye")
            if reply == "bye":
                self.running = False

    async def stop(self):
        self.running = False


async def main():
    poller = Poller()
    await asyncio.gather(poller.poll(), poller.stop())
    print("SYMPTOM" if poller.running else "CLEAN")


asyncio.run(main())
