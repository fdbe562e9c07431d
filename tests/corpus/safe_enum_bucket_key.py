"""The place is taken in the step of the check."""

import asyncio
import enum
from typing import NamedTuple


class Action(enum.Enum):
    EXPORT = enum.auto()
    IMPORT = enum.auto()


class Bucket(NamedTuple):
    user: str
    action: Action


class Limiter:
    def __init__(self, allowance):
        self._left = allowance

    def allows(self, user, action):
        return self._left[Bucket(user, action)] > 0

    def spend(self, user, action):
        self._left[Bucket(user, action)] -= 1


async def perform(limiter, user, action):
    if not limiter.allows(user, action):
        return False
    limiter.spend(user, action)
    await asyncio.sleep(0)
    return True


async def main():
    limiter = Limiter({Bucket("ann", action): 1 for action in Action})
    done = await asyncio.gather(
        *(perform(limiter, "ann", each) for each in (Action.EXPORT, Action.IMPORT, Action.EXPORT))
    )
    print("SYMPTOM" if sum(done) != 2 else "CLEAN")


asyncio.run(main())
