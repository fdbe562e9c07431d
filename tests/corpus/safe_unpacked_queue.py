"""The rest is stored before the await."""

import asyncio


class Queue:
    def __init__(self):
        self.jobs = ["first", "second"]

    async def work(self):
        _, *rest = self.jobs
        self.jobs = rest
        await asyncio.sleep(0)

    async def submit(self):
        self.jobs.append("third")


async def main():
    queue = Queue()
    await asyncio.gather(queue.work(), queue.submit())
    print("CLEAN" if "third" in queue.jobs else "SYMPTOM")


asyncio.run(main())
