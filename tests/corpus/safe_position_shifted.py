"""Adding at the end leaves the count good."""

import asyncio


class Outbox:
    def __init__(self):
        self.letters = ["first", "second"]
        self.sent = []

    async def flush(self):
        count = len(self.letters)
        self.sent += self.letters[:count]
        await asyncio.sleep(0)
        if self.letters:
            self.letters = self.letters[count:]

    async def post(self):
        self.letters.append("urgent")


async def main():
    outbox = Outbox()
    await asyncio.gather(outbox.flush(), outbox.post())
    print("SYMPTOM" if outbox.letters != ["urgent"] else "CLEAN")


asyncio.run(main())
