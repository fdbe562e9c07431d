"""The inner key is checked again."""

import asyncio

channels = {"news": {"ann": 1}}


async def leave(channel, user):
    if user in channels[channel]:
        await asyncio.sleep(0)
        if user in channels[channel]:
            del channels[channel][user]


async def main():
    outcomes = await asyncio.gather(leave("news", "ann"), leave("news", "ann"), return_exceptions=True)
    print("SYMPTOM" if any(isinstance(each, Exception) for each in outcomes) else "CLEAN")


asyncio.run(main())
