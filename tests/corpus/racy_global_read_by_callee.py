"""clobbered-write: a global set for a callee is replaced by another task."""

import asyncio

locale = None


def greeting():
    return {"en": "hello", "fr": "salut"}[locale]  # then


async def render(wanted):
    global locale
    locale = wanted  # first, other
    await asyncio.sleep(0)
    return greeting()


async def main():
    print("SYMPTOM" if await asyncio.gather(render("en"), render("fr")) != ["hello", "salut"] else "CLEAN")


asyncio.run(main())
