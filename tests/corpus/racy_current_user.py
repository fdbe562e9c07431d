"""clobbered-write: a request's user is kept on a shared handler."""

import asyncio


class Handler:
    async def handle(self, user):
        self.user = user  # first, other
        await asyncio.sleep(0)
        return f"hello {self.user}"  # then


async def main():
    one = Handler()
    two = one
    replies = await asyncio.gather(one.handle("ann"), two.handle("bob"))
    print("SYMPTOM" if replies != ["hello ann", "hello bob"] else "CLEAN")


asyncio.run(main())
