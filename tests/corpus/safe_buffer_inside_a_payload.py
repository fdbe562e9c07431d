"""The buffer is swapped out before the await."""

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
        events, self.events = self.events, []
        await post({"events": events})

    async def track(self):
        self.events.append("click")


async def main():
    tracker = Tracker()
    await asyncio.gather(tracker.flush(), tracker.track())
    print("CLEAN" if "click" in sent + tracker.events else "SYMPTOM")


asyncio.run(main())
