"""A version number read with the value is checked again before the write."""

import asyncio


class Record:
    value = 0
    version = 0

    async def increment(self):
        while True:
            value, version = self.value, self.version
            await asyncio.sleep(0)
            if self.version == version:
                self.value = value + 1
                self.version = version + 1
                return


async def main():
    record = Record()
    await asyncio.gather(*(record.increment() for _ in range(3)))
    print("SYMPTOM" if record.value != 3 else "CLEAN")


asyncio.run(main())
