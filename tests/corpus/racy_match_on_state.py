"""check-then-act: two tasks match the same state and both ship."""

import asyncio


class Order:
    state = "paid"
    parcels = 0

    async def ship(self):
        match self.state:  # first
            case "paid":
                await asyncio.sleep(0)
                self.parcels += 1
                self.state = "shipped"  # other, then


async def main():
    order = Order()
    await asyncio.gather(order.ship(), order.ship())
    print("SYMPTOM" if order.parcels != 1 else "CLEAN")


asyncio.run(main())
