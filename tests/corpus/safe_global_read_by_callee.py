"""The value is passed as an argument."""

import asyncio


def greeting(locale):
    return {"en": "hello", "fr": "salut"}[locale]


async def render(wanted):
    locale = wanted
    await asyncio.sleep(0)
    return greeting(locale)


async def main():
    print("SYMPTOM" if await asyncio.gather(render("en"), render("fr")) != ["hello", "salut"] else "CLEAN")


asyncio.run(main())
