"""A session may vanish and a waiter may be cancelled; handlers name both errors."""

import asyncio
import contextlib


class Hub:
    def __init__(self):
        self.sessions = {"s1": []}
        self.waiter = asyncio.get_running_loop().create_future()

    def _inbox(self, session_id):
        return self.sessions[session_id]

    async def deliver(self, session_id, message):
        await asyncio.sleep(0.01)
        with contextlib.suppress(asyncio.InvalidStateError):
            self.waiter.set_result(message)
        try:
            self._inbox(session_id).append(message)
        except LookupError:
            return "gone"
        return "delivered"

    async def disconnect(self, session_id):
        del self.sessions[session_id]
        self.waiter.cancel()


async def main():
    hub = Hub()
    outcome, _ = await asyncio.gather(hub.deliver("s1", "hi"), hub.disconnect("s1"))
    print("CLEAN" if outcome == "gone" else "SYMPTOM")


asyncio.run(main())
