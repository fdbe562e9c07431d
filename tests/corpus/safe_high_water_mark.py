"""The write also depends on a fresh read."""

import asyncio


class Log:
    highest = 0

    async def commit(self, step):
        offset = self.highest + step
        await asyncio.sleep(0)
        self.highest = max(self.highest, offset)


async def main():
    log = Log()
    await asyncio.gather(log.commit(5), log.commit(2))
    print("SYMPTOM" if log.highest != 5 else "CLEAN")


asyncio.run(main())
