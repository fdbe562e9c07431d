"""lost-update: the buffer goes out inside a dict, and is cleared afterwards."""

import asyncio
import json

sent = []


async def post(payload):
    body = json.dumps(payload)
    await asyncio.sleep(0)
    sent.extend(json.loads(body)["events"])


class Tracker:
    def __init__(self):
        self.events = ["start"]

    async def flush(self):
        await post({"events": self.events})  # first
        self.events.clear()  # then

    async def track(self):
        self.events.append("click")  # other


async def main():
    tracker = Tracker()
    await asyncio.gather(tracker.flush(), tracker.track())
    print("CLEAN" if "click" in sent + tracker.events else "SYMPTOM")


asyncio.run(main())
