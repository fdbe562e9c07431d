"""The fix for kubekey.py: each node gets its own copy of the defaults."""

import asyncio

DEFAULTS = {"cgroup_driver": "systemd", "max_pods": 110}


async def connect(node):
    await asyncio.sleep(0.01)


async def configure(node, overrides):
    config = dict(DEFAULTS)
    for key, value in overrides.items():
        config[key] = value
    await connect(node)
    return f"{node}={config['max_pods']}"


async def main():
    print(*await asyncio.gather(configure("small", {"max_pods": 30}), configure("large", {"max_pods": 250})))


if __name__ == "__main__":
    asyncio.run(main())
