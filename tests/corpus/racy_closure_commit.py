"""lost-update: a commit closure captures the old list of a ChainMap setting."""

import asyncio
from collections import ChainMap


class Settings:
    def __init__(self, defaults):
        self.layers = ChainMap({}, defaults)

    def stage_append(self, key, item):
        current = self.layers[key]  # first

        def commit():
            self.layers[key] = (*current, item)  # other, then

        return commit


async def verify(host):
    await asyncio.sleep(0)


async def allow_host(settings, host):
    commit = settings.stage_append("allowed_hosts", host)
    await verify(host)
    commit()


async def main():
    settings = Settings({"allowed_hosts": ("home",)})
    await asyncio.gather(allow_host(settings, "alpha"), allow_host(settings, "beta"))
    print("SYMPTOM" if len(settings.layers["allowed_hosts"]) != 3 else "CLEAN")


asyncio.run(main())
