"""lost-update: a count taken before an await cuts a list whose items have moved since."""

import asyncio


class Outbox:
    def __init__(self):
        self.letters = ["first", "second"]
        self.sent = []

    async def flush(self):
        count = len(self.letters)  # first
        self.sent += self.letters[:count]
        await asyncio.sleep(0)
        if self.letters:
            self.letters = self.letters[count:]  # then

    async def post(self):
        self.letters.insert(0, "urgent")  # other


async def main():
    outbox = Outbox()
    await asyncio.gather(outbox.flush(), outbox.post())
    print("SYMPTOM" if outbox.letters != ["urgent"] else "CLEAN")


asyncio.run(main())
