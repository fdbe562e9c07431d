"""A thread lock covers the read and the write."""

import asyncio
import threading
import time

import httpx
from fastapi import FastAPI


class Warehouse:
    def __init__(self):
        self.levels = {"bolt": 10}
        self._lock = threading.Lock()

    def _journal(self, sku, amount):
        time.sleep(0.2)

    def receive(self, sku, amount):
        with self._lock:
            level = self.levels[sku]
            self._journal(sku, amount)
            self.levels[sku] = level + amount


app, warehouse = FastAPI(), Warehouse()


@app.post("/receive/{sku}")
def receive(sku: str, amount: int):
    warehouse.receive(sku, amount)


async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
        await asyncio.gather(*(client.post("/receive/bolt", params={"amount": n}) for n in (2, 3)))
    print("SYMPTOM" if warehouse.levels["bolt"] != 15 else "CLEAN")


asyncio.run(main())
