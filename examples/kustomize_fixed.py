"""The fix for kustomize.py: a context variable gives each build its own schema version."""

import asyncio
from contextvars import ContextVar

schema_version = ContextVar("schema_version")


async def load_resources(name):
    await asyncio.sleep(0.01)


async def build(name, version):
    schema_version.set(version)
    await load_resources(name)
    return f"{name}={schema_version.get()}"


async def main():
    print(*await asyncio.gather(build("legacy", "v1.20"), build("current", "v1.30")))


if __name__ == "__main__":
    asyncio.run(main())
