"""failed-use: a done callback deletes an entry that shutdown has already cleared."""

import asyncio
import functools


class Supervisor:
    def __init__(self):
        self._workers = {}

    def spawn(self, name, coroutine):
        task = asyncio.create_task(coroutine)
        self._workers[name] = task  # first
        task.add_done_callback(functools.partial(self._reap, name))  # first

    def _reap(self, name, task):
        del self._workers[name]  # then

    async def shutdown(self):
        tasks = list(self._workers.values())
        self._workers.clear()  # other
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def main():
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: errors.append(context))
    supervisor = Supervisor()
    supervisor.spawn("mailer", asyncio.sleep(5))
    await asyncio.create_task(supervisor.shutdown())
    print("SYMPTOM" if errors else "CLEAN")


asyncio.run(main())
