"""A plain overwrite owes nothing to the value that was read."""

import asyncio

status = {"text": "idle"}
changes = []


async def announce(text):
    previous = status["text"]
    await asyncio.sleep(0)
    changes.append((previous, text))
    status["text"] = text


async def main():
    await asyncio.gather(announce("busy"), announce("away"))
    print("SYMPTOM" if status["text"] != "away" else "CLEAN")


asyncio.run(main())
