"""failed-use: a job is purged while it runs, and gather keeps the KeyError to itself."""

import asyncio
from dataclasses import dataclass


@dataclass
class Job:
    command: str
    output: str = ""


class Scheduler:
    def __init__(self, jobs):
        self._jobs = jobs

    async def _execute(self, command):
        await asyncio.sleep(0.01)
        return command.upper()

    def _record(self, job_id, output):
        self._jobs[job_id].output = output  # then

    async def run(self, job_id):
        output = await self._execute(self._jobs[job_id].command)  # first
        self._record(job_id, output)

    async def purge(self, job_id):
        self._jobs.pop(job_id, None)  # other


async def main():
    scheduler = Scheduler({"a": Job("build"), "b": Job("test")})
    results = await asyncio.gather(scheduler.run("a"), scheduler.run("b"), scheduler.purge("b"), return_exceptions=True)
    print("SYMPTOM" if any(results) else "CLEAN")


asyncio.run(main())
