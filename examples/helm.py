"""After a bug in Helm: types are registered once, on first use, while other code walks the registry."""

import asyncio

registry = {"Pod": "v1", "Service": "v1"}


def register_extensions():
    if "CustomResourceDefinition" not in registry:
        registry["CustomResourceDefinition"] = "apiextensions.k8s.io/v1"


async def ask_server(kind):
    await asyncio.sleep(0.01)


async def discover():
    found = []
    for kind in registry:
        await ask_server(kind)
        found.append(kind)
    return f"discovered {len(found)} kinds"


async def new_client():
    register_extensions()


async def main():
    outcome, _ = await asyncio.gather(discover(), new_client(), return_exceptions=True)
    print(outcome)


if __name__ == "__main__":
    asyncio.run(main())
