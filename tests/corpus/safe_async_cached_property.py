"""The descriptor caches the task."""

import asyncio


class async_cached:
    def __init__(self, loader):
        self.loader = loader

    def __set_name__(self, owner, name):
        self.slot = f"_cached_{name}"

    def __get__(self, instance, owner=None):
        return self._resolve(instance)

    async def _resolve(self, instance):
        if self.slot not in vars(instance):
            vars(instance)[self.slot] = asyncio.ensure_future(self.loader(instance))
        return await vars(instance)[self.slot]


class Application:
    @async_cached
    async def pool(self):
        await asyncio.sleep(0)
        return object()


async def main():
    app = Application()
    one, two = await asyncio.gather(app.pool, app.pool)
    print("SYMPTOM" if one is not two else "CLEAN")


asyncio.run(main())
