"""Two tasks wait for the same event and store the same enum member."""

import asyncio
import enum


class Phase(enum.Enum):
    STARTING = 1
    READY = 2


class Gateway:
    def __init__(self):
        self.phase = Phase.STARTING
        self.hello = asyncio.Event()

    async def wait_ready(self):
        if self.phase is not Phase.READY:
            await self.hello.wait()
            self.phase = Phase.READY
        return self.phase


async def main():
    gateway = Gateway()
    asyncio.get_running_loop().call_later(0.01, gateway.hello.set)
    phases = await asyncio.gather(gateway.wait_ready(), gateway.wait_ready())
    print("CLEAN" if phases == [Phase.READY] * 2 else "SYMPTOM")


asyncio.run(main())
