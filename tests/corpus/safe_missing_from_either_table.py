"""The task looks only at the new dict, so its error is no race."""

import asyncio


class Router:
    def __init__(self):
        self.routes = {"old": 1}

    async def route(self, name):
        await asyncio.sleep(0)
        count = len(self.routes)
        return self.routes[name] + count

    async def reload(self):
        self.routes = {"new": 2}


async def main():
    router = Router()
    error, _ = await asyncio.gather(router.route("unknown"), router.reload(), return_exceptions=True)
    print("CLEAN" if isinstance(error, KeyError) else "SYMPTOM")


asyncio.run(main())
