"""A function leaves its last result for whichever call comes next."""

import asyncio

latest = {"second": None, "text": ""}
text = ""


def formatted(second):
    global text
    if second != latest["second"]:
        text = f"at {second}"
        latest["second"] = second
    return text


async def serve(*seconds):
    answers = []
    for second in seconds:
        answers.append(formatted(second))
        await asyncio.sleep(0)
    return answers


async def main():
    answers = await asyncio.gather(serve(1, 2), serve(2))
    print("CLEAN" if answers == [["at 1", "at 2"], ["at 2"]] else "SYMPTOM")


asyncio.run(main())
