"""The last stage adds to the live total."""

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
        context.values["before"] = self.points[context.customer]

    async def score(self, context):
        await asyncio.sleep(0)
        context.values["earned"] = 5

    async def save(self, context):
        self.points[context.customer] += context.values["earned"]

    async def handle(self, customer):
        context = Context(customer)
        for stage in (self.load, self.score, self.save):
            await stage(context)


async def main():
    loyalty = Loyalty()
    await asyncio.gather(loyalty.handle("ann"), loyalty.handle("ann"))
    print("SYMPTOM" if loyalty.points["ann"] != 20 else "CLEAN")


asyncio.run(main())
