"""failed-use: a second sender trusts the started flag while the channel is still being opened."""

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

    async def _ensure_started(self):
        if self._started:  # first
            return
        self._started = True  # other
        self._channel = await open_channel()

    async def send(self, topic, body):
        await self._ensure_started()
        return await self._channel.publish(topic, body)  # then


async def main():
    producer = Producer()
    tasks = [asyncio.create_task(producer.send("orders", body)) for body in (b"1", b"2")]
    await asyncio.wait(tasks)
    print("SYMPTOM" if any(task.exception() for task in tasks) else "CLEAN")


asyncio.run(main())
