"""Start-up runs under a lock."""

import asyncio


class Channel:
    async def publish(self, topic, body):
        await asyncio.sleep(0)
        return len(body)


async def open_channel():
    await asyncio.sleep(0.01)
    return Channel()


class Producer:
    def __init__(self):
        self._started = False
        self._channel = None
        self._start_lock = asyncio.Lock()

    async def _ensure_started(self):
        if self._started:
            return
        self._started = True
        self._channel = await open_channel()

    async def send(self, topic, body):
        async with self._start_lock:
            await self._ensure_started()
        return await self._channel.publish(topic, body)


async def main():
    producer = Producer()
    tasks = [asyncio.create_task(producer.send("orders", body)) for body in (b"1", b"2")]
    await asyncio.wait(tasks)
    print("SYMPTOM" if any(task.exception() for task in tasks) else "CLEAN")


asyncio.run(main())
