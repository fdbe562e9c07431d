"""The variable is read after the install."""

import asyncio
import os


def search_path():
    return [part for part in os.environ.get("DEMO_PLUGIN_PATH", "").split(":") if part]


def export_path(parts):
    os.environ["DEMO_PLUGIN_PATH"] = ":".join(parts)


async def unpack(name):
    await asyncio.sleep(0)
    return f"/opt/{name}"


async def install(name):
    folder = await unpack(name)
    parts = search_path()
    export_path([folder, *parts])


async def main():
    await asyncio.gather(install("lint"), install("format"))
    print("SYMPTOM" if len(search_path()) != 2 else "CLEAN")


asyncio.run(main())
