"""failed-use: a reply is decoded while shutdown fails the same future."""

import asyncio
import json


class RpcClient:
    def __init__(self):
        self._pending = {}

    def request(self, call_id):
        self._pending[call_id] = future = asyncio.get_running_loop().create_future()
        return future

    async def _decode(self, raw):
        await asyncio.sleep(0.01)
        return json.loads(raw)

    async def on_reply(self, call_id, raw):  # first
        future = self._pending[call_id]  # first
        payload = await self._decode(raw)
        future.set_result(payload)  # then

    async def abort_all(self):
        for future in self._pending.values():
            if not future.done():
                future.set_exception(ConnectionError("closing"))  # other


async def main():
    client = RpcClient()
    reply = client.request(7)
    results = await asyncio.gather(client.on_reply(7, "{}"), client.abort_all(), reply, return_exceptions=True)
    print("SYMPTOM" if isinstance(results[0], asyncio.InvalidStateError) else "CLEAN")


asyncio.run(main())
