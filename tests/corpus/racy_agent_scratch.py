"""clobbered-write: one call's list of sources, kept on a shared retriever, is replaced by another call's."""

import asyncio


class Retriever:
    def __init__(self, index):
        self._index = index

    async def _search(self, term):
        await asyncio.sleep(0)
        self._sources.extend(self._index[term])  # then

    async def answer(self, term):
        self._sources = []  # first, other
        await self._search(term)
        await asyncio.sleep(0)
        return list(self._sources)  # then


async def main():
    retriever = Retriever({"salary": ["hr.pdf"], "lunch": ["menu.pdf"]})
    answers = await asyncio.gather(retriever.answer("salary"), retriever.answer("lunch"))
    print("SYMPTOM" if answers != [["hr.pdf"], ["menu.pdf"]] else "CLEAN")


asyncio.run(main())
