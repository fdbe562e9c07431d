"""The fix for helm.py: register the types before any task starts."""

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
    return registry["CustomResourceDefinition"]


async def main():
    register_extensions()
    outcome, _ = await asyncio.gather(discover(), new_client(), return_exceptions=True)
    print(outcome)


if __name__ == "__main__":
    asyncio.run(main())
