"""More items leave `if log` true, also when `__len__` answers."""

import asyncio


class Log:
    def __init__(self):
        self.rows = ["start"]

    def __len__(self):
        return len(self.rows)

    def add(self, row):
        self.rows.append(row)


async def note(log, row):
    if log:
        await asyncio.sleep(0)
        log.add(row)


async def main():
    log = Log()
    await asyncio.gather(note(log, "a"), note(log, "b"))
    print("CLEAN" if len(log) == 3 else "SYMPTOM")


asyncio.run(main())
