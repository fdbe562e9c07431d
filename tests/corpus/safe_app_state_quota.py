"""The debit has no await inside."""

import asyncio

import httpx
from fastapi import FastAPI, Request

app = FastAPI()
app.state.credits = 100


async def price_of(model):
    await asyncio.sleep(0.05)
    return len(model)


@app.post("/complete/{model}")
async def complete(model: str, request: Request):
    price = await price_of(model)
    request.app.state.credits -= price
    return {"ok": True}


async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
        await client.get("/missing")
        await asyncio.gather(client.post("/complete/big"), client.post("/complete/small"))
    print("SYMPTOM" if app.state.credits != 92 else "CLEAN")


asyncio.run(main())
