"""clobbered-write: a loop puts the request, which the task also keeps, on shared plugins."""

import asyncio


class Plugin:
    def describe(self):
        return self.request.user  # then


class Request:
    def __init__(self, user):
        self.user = user


async def handle(plugins, user):
    request = Request(user)
    for plugin in plugins:
        plugin.request = request  # first, other
    await asyncio.sleep(0)
    return [plugin.describe() for plugin in plugins], request.user


async def main():
    plugins = [Plugin()]
    answers = await asyncio.gather(handle(plugins, "ann"), handle(plugins, "bob"))
    print("CLEAN" if all(seen == [user] for seen, user in answers) else "SYMPTOM")


asyncio.run(main())
