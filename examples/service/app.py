"""A ticket shop that oversells under load, with awaitsan left on as in production."""

import asyncio
import uuid

import structlog
from fastapi import FastAPI, Request

import awaitsan

structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ]
)
log = structlog.get_logger()

# A real service would use about 0.01. The demo lasts seconds, so it watches more.
awaitsan.install(sample_rate=0.5, context_keys=["request_id"])


async def charge_card():
    await asyncio.sleep(0.002)


class Show:
    def __init__(self, seats):
        self.seats = seats

    async def sell(self):
        seats = self.seats
        await charge_card()
        self.seats = seats - 1


app = FastAPI()
show = Show(seats=100_000)


@app.middleware("http")
async def bind_request_id(request: Request, call_next):
    with structlog.contextvars.bound_contextvars(request_id=uuid.uuid4().hex[:8]):
        return await call_next(request)


@app.post("/tickets")
async def buy_ticket():
    await show.sell()
    log.info("ticket sold")
    return {"sold": 1}


@app.get("/seats")
async def seats_left():
    return show.seats
