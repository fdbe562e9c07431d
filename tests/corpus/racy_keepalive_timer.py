"""failed-use: a keepalive callback fires after close() has dropped the transport."""

import asyncio


class Transport:
    def __init__(self):
        self.frames = []

    def write(self, frame):
        self.frames.append(frame)


class Connection:
    def __init__(self, transport):
        self._transport = transport
        self._timer = None

    def start_keepalive(self, interval):
        self._timer = asyncio.get_running_loop().call_later(interval, self._send_ping)  # first

    def _send_ping(self):
        self._transport.write(b"PING")  # then

    async def close(self):
        self._transport.write(b"BYE")
        self._transport = None  # other


async def main():
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: errors.append(context))
    connection = Connection(Transport())
    connection.start_keepalive(0.05)
    await asyncio.create_task(connection.close())
    await asyncio.sleep(0.1)
    print("SYMPTOM" if errors else "CLEAN")


asyncio.run(main())
