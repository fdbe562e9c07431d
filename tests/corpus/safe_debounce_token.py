"""A stored token is read back only to compare it with the one that the task kept."""

import asyncio


class Search:
    def __init__(self):
        self.latest, self.shown = None, []

    async def typed(self, text):
        token = self.latest = object()
        await asyncio.sleep(0)
        if self.latest is token:
            self.shown.append(text)
            self.latest = None


async def main():
    search = Search()
    await asyncio.gather(search.typed("a"), search.typed("ab"))
    print("SYMPTOM" if search.shown != ["ab"] else "CLEAN")


asyncio.run(main())
