"""A busy flag is claimed with its check and released in `finally`."""

import asyncio


class Syncer:
    busy = False
    again = False
    rounds = 0

    async def sync(self):
        if self.busy:
            self.again = True
            return
        self.busy = True
        try:
            while True:
                self.again = False
                await asyncio.sleep(0)
                self.rounds += 1
                if not self.again:
                    break
        finally:
            self.busy = False


async def main():
    syncer = Syncer()
    await asyncio.gather(syncer.sync(), syncer.sync(), syncer.sync())
    print("SYMPTOM" if syncer.rounds != 2 else "CLEAN")


asyncio.run(main())
