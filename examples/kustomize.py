"""After a bug in Kustomize: the schema version belongs to one build, but is kept in a global."""

import asyncio

schema_version = None


async def load_resources(name):
    await asyncio.sleep(0.01)


async def build(name, version):
    global schema_version
    schema_version = version
    await load_resources(name)
    return f"{name}={schema_version}"


async def main():
    print(*await asyncio.gather(build("legacy", "v1.20"), build("current", "v1.30")))


if __name__ == "__main__":
    asyncio.run(main())
