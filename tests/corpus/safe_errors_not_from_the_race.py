"""One KeyError is raised on purpose, and one would have happened without the other write."""

import asyncio


class Catalog:
    def __init__(self):
        self._items = {"old": 1}

    async def require(self, name):
        await asyncio.sleep(0.01)
        if name not in self._items:
            raise KeyError(name)
        return self._items[name]

    async def lookup(self, name):
        await asyncio.sleep(0.01)
        return self._items[name]

    async def reload(self):
        self._items = {"new": 2}


async def main():
    catalog = Catalog()
    results = await asyncio.gather(
        catalog.require("old"), catalog.lookup("typo"), catalog.reload(), return_exceptions=True
    )
    print("CLEAN" if [type(each) for each in results[:2]] == [KeyError] * 2 else "SYMPTOM")


asyncio.run(main())
