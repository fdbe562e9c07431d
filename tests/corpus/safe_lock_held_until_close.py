"""The lock is held from connect to close, so what the second task checked is so again when it gets the lock."""

import asyncio


class Client:
    def __init__(self):
        self.link, self.lock = None, asyncio.Lock()

    async def use(self):
        if self.link is not None:
            raise RuntimeError("already connected")
        await self.lock.acquire()
        await asyncio.sleep(0)
        self.link = link = object()
        await asyncio.sleep(0)
        is_own, self.link = self.link is link, None
        self.lock.release()
        return is_own


async def main():
    client = Client()
    print("CLEAN" if all(await asyncio.gather(client.use(), client.use())) else "SYMPTOM")


asyncio.run(main())
