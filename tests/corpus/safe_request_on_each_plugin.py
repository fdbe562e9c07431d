"""The plugins are given the request."""

import asyncio


class Plugin:
    def describe(self, request):
        return request.user


class Request:
    def __init__(self, user):
        self.user = user


async def handle(plugins, user):
    request = Request(user)
    for plugin in plugins:
        plugin.request = request
    await asyncio.sleep(0)
    return [plugin.describe(request) for plugin in plugins], request.user


async def main():
    plugins = [Plugin()]
    answers = await asyncio.gather(handle(plugins, "ann"), handle(plugins, "bob"))
    print("CLEAN" if all(seen == [user] for seen, user in answers) else "SYMPTOM")


asyncio.run(main())
