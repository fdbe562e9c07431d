"""Each call has its own list."""

import asyncio


class Retriever:
    def __init__(self, index):
        self._index = index

    async def _search(self, term, sources):
        await asyncio.sleep(0)
        sources.extend(self._index[term])

    async def answer(self, term):
        sources = []
        await self._search(term, sources)
        await asyncio.sleep(0)
        return list(sources)


async def main():
    retriever = Retriever({"salary": ["hr.pdf"], "lunch": ["menu.pdf"]})
    answers = await asyncio.gather(retriever.answer("salary"), retriever.answer("lunch"))
    print("SYMPTOM" if answers != [["hr.pdf"], ["menu.pdf"]] else "CLEAN")


asyncio.run(main())
