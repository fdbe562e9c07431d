"""failed-use: the key was checked in a dict that another task has replaced."""

import asyncio


class Router:
    def __init__(self):
        self.routes = {"old": 1}

    async def route(self, name):
        if name in self.routes:  # first
            await asyncio.sleep(0)
            return self.routes[name]  # then
        return None

    async def reload(self):
        self.routes = {"new": 2}  # other


async def main():
    router = Router()
    found, _ = await asyncio.gather(router.route("old"), router.reload(), return_exceptions=True)
    print("CLEAN" if found == 1 else "SYMPTOM")


asyncio.run(main())
