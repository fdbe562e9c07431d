"""Writes small concurrent programs that count their own updates, so that the final state shows a lost one.

python -m generators.races FIRST_SEED COUNT    prints one line of JSON for each program
"""

import asyncio
import json
import random
import sys
from pathlib import Path

import awaitsan
from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched
from awaitsan.runtime.process import Process
from generators.programs import indent

TEMPLATE = """\
import asyncio

total = 0


async def main():
    cell = 0
    lock = asyncio.Lock()
    done = []

    class State:
        shared = 0

        def __init__(self):
            self.count, self.table, self.slots, self.child = 0, {{"key": 0}}, [0], None

    state = State()
    state.child = State()

    def load():
        return {place}

    def store(value):
        {declare}
        {place} = value

    async def load_slowly():
        value = {place}
        await asyncio.sleep(0)
        return value

    async def store_slowly(value):
        {declare}
        await asyncio.sleep(0)
        {place} = value

    async def one():
        await asyncio.sleep(0)
        return 1

    async def plus_one(value):
        await asyncio.sleep(0)
        return value + 1

{workers}
    await asyncio.gather({calls})
    return len(done), {place}
"""
PLACES = (
    *("state.count", "state.child.count", "state.table['key']", "state.slots[0]", "State.shared"),
    *("total", "cell"),
)
DECLARATIONS = {"total": "global total", "cell": "nonlocal cell"}
READS = ("value = {place}", "value = {place}", "value = load()", "value = await load_slowly()", "value, _ = {place}, 0")
PAUSES = (
    *("pass", "await asyncio.sleep(0)", "await one()", "for _ in range(2):\n    await asyncio.sleep(0)"),
    *(
        "if value % 2 == 0:\n    await one()",
        "try:\n    await one()\nfinally:\n    pass",
        "await asyncio.gather(one())",
    ),
)
WRITES = (
    *("{place} = value + 1", "store(value + 1)", "await store_slowly(value + 1)", "{place} = await plus_one(value)"),
    *("after = value + 1\n{place} = after", "value += 1\n{place} = value", "if value >= 0:\n    {place} = value + 1"),
)
WHOLE_UPDATES = (
    *("{place} += 1", "{place} += await one()", "{place} = {place} + await one()", "store(load() + await one())"),
    *("{place} = await plus_one({place})", "{place} = await one() + {place}"),
    "if {place} == 0:\n    await one()\n    {place} = 1\nelse:\n    {place} += 1",
)


def generate(seed, is_locked):
    """Each update means to add exactly one. The lock is the only difference between the two forms of a seed."""
    chance = random.Random(seed)
    place = chance.choice(PLACES)
    declare = DECLARATIONS.get(place, "pass")

    def update():
        steps = [WHOLE_UPDATES] if chance.random() < 0.35 else [READS, PAUSES, WRITES]
        text = "\n".join(map(chance.choice, steps)).format(place=place) + "\ndone.append(1)"
        text = f"async with lock:\n{indent(text)}" if is_locked else text
        text = "await asyncio.sleep(0)\n" * chance.randint(0, 2) + text
        return f"for turn in range(2):\n{indent(text)}" if chance.random() < 0.25 else text

    names = [f"worker_{index}" for index in range(chance.randint(1, 3))]
    bodies = ["\n".join([declare, *(update() for _ in range(chance.randint(1, 2)))]) for _ in names]
    workers = "\n".join(f"async def {name}():\n{indent(body)}\n" for name, body in zip(names, bodies, strict=True))
    calls = ", ".join(f"{chance.choice(names)}()" for _ in range(chance.randint(2, 3)))
    return TEMPLATE.format(place=place, declare=declare, workers=indent(workers), calls=calls)


def run(seed, is_locked, findings):
    path = Path(f"program_{seed}_{int(is_locked)}.py").absolute()
    path.write_text(generate(seed, is_locked))
    names = {"__name__": path.stem}
    exec(
        Process.instance.linker.link(compile_watched(path.read_bytes(), str(path), Variant(switchable=seed % 2 == 1))),
        names,
    )
    findings.clear()
    updates, final = asyncio.run(names["main"]())
    found = [f"{finding.kind} at line {finding.then.line}" for finding in findings]
    return {"file": path.name, "is_locked": is_locked, "lost": updates - final, "found": found}


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with awaitsan.watch() as findings:
        for seed in range(first, first + count):
            for is_locked in (False, True):
                print(json.dumps(run(seed, is_locked, findings)))
