"""check-then-act: only the outer key is checked again."""

import asyncio

channels = {"news": {"ann": 1}}


async def leave(channel, user):
    if user in channels[channel]:  # first
        await asyncio.sleep(0)
        if channel in channels:
            del channels[channel][user]  # other, then


async def main():
    outcomes = await asyncio.gather(leave("news", "ann"), leave("news", "ann"), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
