"""Each request has its own handler."""

import asyncio


class Handler:
    async def handle(self, user):
        self.user = user
        await asyncio.sleep(0)
        return f"hello {self.user}"


async def main():
    one = Handler()
    two = Handler()
    replies = await asyncio.gather(one.handle("ann"), two.handle("bob"))
    print("SYMPTOM" if replies != ["hello ann", "hello bob"] else "CLEAN")


asyncio.run(main())
