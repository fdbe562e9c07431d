"""lost-update: a stale total travels through a context object that pipeline stages fill."""

import asyncio
from dataclasses import dataclass, field


@dataclass
class Context:
    customer: str
    values: dict = field(default_factory=dict)


class Loyalty:
    def __init__(self):
        self.points = {"ann": 10}

    async def load(self, context):
        context.values["before"] = self.points[context.customer]  # first

    async def score(self, context):
        await asyncio.sleep(0)
        context.values["earned"] = 5

    async def save(self, context):
        self.points[context.customer] = context.values["before"] + context.values["earned"]  # other, then

    async def handle(self, customer):
        context = Context(customer)
        for stage in (self.load, self.score, self.save):
            await stage(context)


async def main():
    loyalty = Loyalty()
    await asyncio.gather(loyalty.handle("ann"), loyalty.handle("ann"))
    print("SYMPTOM" if loyalty.points["ann"] != 20 else "CLEAN")


asyncio.run(main())
