"""The state is claimed with the match."""

import asyncio


class Order:
    state = "paid"
    parcels = 0

    async def ship(self):
        match self.state:
            case "paid":
                self.state = "shipping"
                await asyncio.sleep(0)
                self.parcels += 1
                self.state = "shipped"


async def main():
    order = Order()
    await asyncio.gather(order.ship(), order.ship())
    print("SYMPTOM" if order.parcels != 1 else "CLEAN")


asyncio.run(main())
