"""lost-update: a thread adds progress while a task holds the old figure."""

import asyncio
import dataclasses
import threading


@dataclasses.dataclass
class Progress:
    done: int = 0


def crunch(progress, go):
    go.wait()
    progress.done += 10  # other


async def main():
    progress, go = Progress(), threading.Event()
    thread = threading.Thread(target=crunch, args=(progress, go))
    thread.start()
    done = progress.done  # first
    asyncio.get_running_loop().call_soon(go.set)
    await asyncio.sleep(0)
    await asyncio.to_thread(thread.join)
    progress.done = done + 1  # then
    print("SYMPTOM" if progress.done != 11 else "CLEAN")


asyncio.run(main())
