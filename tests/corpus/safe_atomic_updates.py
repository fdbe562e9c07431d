"""`append`, `add` and `+=` have no await inside them."""

import asyncio


class Audit:
    def __init__(self):
        self.entries, self.users, self.count = [], set(), 0

    async def record(self, user):
        backlog = len(self.entries) + len(self.users) + self.count
        await asyncio.sleep(0, backlog)
        self.entries.append(user)
        self.users.add(user)
        self.count += 1


async def main():
    audit = Audit()
    await asyncio.gather(audit.record("ann"), audit.record("bob"))
    print("SYMPTOM" if (len(audit.entries), len(audit.users), audit.count) != (2, 2, 2) else "CLEAN")


asyncio.run(main())
