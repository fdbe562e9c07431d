"""lost-update: to unpack a list is to read all of it."""

import asyncio


class Queue:
    def __init__(self):
        self.jobs = ["first", "second"]

    async def work(self):
        _, *rest = self.jobs  # first
        await asyncio.sleep(0)
        self.jobs = rest  # then

    async def submit(self):
        self.jobs.append("third")  # other


async def main():
    queue = Queue()
    await asyncio.gather(queue.work(), queue.submit())
    print("CLEAN" if "third" in queue.jobs else "SYMPTOM")


asyncio.run(main())
