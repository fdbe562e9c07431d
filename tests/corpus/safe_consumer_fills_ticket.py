"""A queue's consumer writes its answer into the ticket that it was handed."""

import asyncio


class Ticket:
    pass


class Batcher:
    def __init__(self):
        self._queue = asyncio.Queue()

    async def serve(self):
        while True:
            ticket = await self._queue.get()
            await asyncio.sleep(0)
            ticket.status, ticket.result = "done", ticket.text.upper()
            ticket.finished.set()

    async def submit(self, text):
        ticket = Ticket()
        ticket.text, ticket.finished = text, asyncio.Event()
        ticket.status = "queued"
        ticket.result = None
        await self._queue.put(ticket)
        await ticket.finished.wait()
        ticket.status = ticket.status + ", collected"
        return ticket.result


async def main():
    batcher = Batcher()
    server = asyncio.create_task(batcher.serve())
    results = await asyncio.gather(batcher.submit("a"), batcher.submit("b"))
    server.cancel()
    print("CLEAN" if results == ["A", "B"] else "SYMPTOM")


asyncio.run(main())
