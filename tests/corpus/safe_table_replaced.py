"""The task keeps the dict that it checked."""

import asyncio


class Router:
    def __init__(self):
        self.routes = {"old": 1}

    async def route(self, name):
        routes = self.routes
        if name in routes:
            await asyncio.sleep(0)
            return routes[name]
        return None

    async def reload(self):
        self.routes = {"new": 2}


async def main():
    router = Router()
    found, _ = await asyncio.gather(router.route("old"), router.reload(), return_exceptions=True)
    print("CLEAN" if found == 1 else "SYMPTOM")


asyncio.run(main())
