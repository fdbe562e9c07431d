"""Child tasks and a worker thread fill in the report that their parent handed them."""

import asyncio


async def probe(report, name):
    await asyncio.sleep(0)
    report[name] = "up"
    report["checked"] += 1


def probe_disk(report):
    report["disk"] = "up"


async def health():
    report = {}
    for name in ("db", "cache", "disk"):
        report[name] = "unknown"
    report["checked"] = 0
    async with asyncio.TaskGroup() as group:
        for name in ("db", "cache"):
            group.create_task(probe(report, name))
    if report["disk"] == "unknown":
        await asyncio.to_thread(probe_disk, report)
        report["disk"] = report["disk"].upper()
    return report["db"], report["cache"], report["disk"], report["checked"]


async def main():
    reports = await asyncio.gather(health(), health())
    print("CLEAN" if reports == [("up", "up", "UP", 2)] * 2 else "SYMPTOM")


asyncio.run(main())
