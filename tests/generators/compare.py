"""Runs generated programs plain and rewritten, and prints each difference with a program cut down to show it.

python -m generators.compare MODE FIRST_SEED COUNT
"""

import ast
import asyncio
import difflib
import gc
import itertools
import sys
import time
import warnings
from typing import NamedTuple

import awaitsan
from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched
from awaitsan.runtime.process import Process
from generators.programs import generate
from generators.world import make_world

PATH = "generated.py"
MOST_SHOWN = 2
SECONDS_TO_SHRINK = 20


class Mode(NamedTuple):
    variant: Variant
    options: tuple[str, ...] = ()
    rounds: int = 1
    switches: bool = False
    traces: bool = False


MODES = {
    "default": Mode(Variant()),
    "hot": Mode(Variant(), rounds=40),  # for long enough that the interpreter specialises the code
    "switchable": Mode(Variant(switchable=True), rounds=2, switches=True),
    "sampled": Mode(Variant(switchable=True, swaps=True), rounds=2, switches=True),
    "ordered": Mode(Variant(ordered=True), ("predict", "strict")),
    "lingers": Mode(Variant(ordered=True, lingers=True), ("predict",)),
    "provoked": Mode(Variant(ordered=True, lingers=True), ("provoke",)),
    "traced": Mode(Variant(), traces=True),
    "traced-switchable": Mode(Variant(switchable=True), switches=True, traces=True),
    "traced-sampled": Mode(Variant(switchable=True, swaps=True), switches=True, traces=True),
    "traced-ordered": Mode(Variant(ordered=True, lingers=True), ("predict",), traces=True),
}


async def play(code, log, tasks, rounds, on_pause):
    names, shared = make_world(log, on_pause)
    exec(code, names)
    task = names["build"](*shared)

    async def guarded(number):
        try:
            names["note"](await task(number, 1))
        except Exception as error:
            names["caught"](error)

    for _ in range(rounds):
        names["refuel"]()
        await asyncio.gather(*map(guarded, range(tasks)))
    names["note"]([names.get("total"), vars(shared[0]), *shared])
    return list(log)


def observe(code, mode, on_pause=lambda: None):
    lines = []

    def trace(frame, event, _):
        if frame.f_code.co_filename != PATH:
            return None
        if event == "line":
            lines.append((frame.f_code.co_name, frame.f_lineno))
        return trace

    async def main():
        if "provoke" not in mode.options:
            return await play(code, [], 3, mode.rounds, on_pause)
        # Provoking changes the schedule on purpose, so here the tasks share nothing.
        first, second = await asyncio.gather(*(play(code, [], 1, 2, on_pause) for _ in range(2)))
        return first + second

    gc.disable()  # the collector runs after so many allocations, which no program may rely on
    sys.settrace(trace if mode.traces else None)
    try:
        log = asyncio.run(main())
    finally:
        sys.settrace(None)
        gc.enable()
    return lines if mode.traces else log


def as_covered(lines, source):
    """The order of whole statements, as branch coverage sees it."""
    starts = {}
    for node in ast.walk(ast.parse(source)):  # inner statements come later
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            starts |= dict.fromkeys(range(node.lineno, node.end_lineno + 1), node.lineno)
        elif isinstance(node, ast.match_case):
            starts |= dict.fromkeys(range(node.pattern.lineno, node.body[0].lineno), node.pattern.lineno)
    steps = (f"statement {starts[line]} of {name}" for name, line in lines)
    return [step for step, _ in itertools.groupby(steps)]


def difference(source, mode):
    expected = observe(compile(source, PATH, "exec"), mode)
    turns = itertools.cycle([True] * 4 + [False] * 3)
    with awaitsan.watch(seed=1, **dict.fromkeys(mode.options, True)):
        process = Process.instance
        process.ordering.switch(True)  # which also registers its probes
        code = process.linker.link(compile_watched(source.encode(), PATH, mode.variant))

        def switch():
            process.watch.roster.is_on = process.linker.switch.is_on = next(turns)
            process.reset()

        got = observe(code, mode, switch if mode.switches else lambda: None)
    if mode.traces:
        expected, got = as_covered(expected, source), as_covered(got, source)
    if got == expected:
        return []
    start = max(next(i for i, pair in enumerate(itertools.zip_longest(expected, got)) if pair[0] != pair[1]) - 3, 0)
    return list(difflib.unified_diff(expected[start:][:12], got[start:][:12], "plain", "rewritten", lineterm=""))


def shrink(source, mode):
    """Drop statements, the largest first, for as long as a difference remains."""
    index, deadline = 0, time.monotonic() + SECONDS_TO_SHRINK
    while True:
        tree = ast.parse(source)
        functions = [node for node in tree.body[2].body if hasattr(node, "body")]
        kept = ast.Pass, ast.Global, ast.Nonlocal, ast.FunctionDef, ast.AsyncFunctionDef
        nodes = [node for function in functions for node in ast.walk(function) if isinstance(node, ast.stmt)]
        nodes = [node for node in nodes if not isinstance(node, kept) and ast.unparse(node) != "burn()"]
        if index >= len(nodes) or time.monotonic() > deadline:
            return source
        node, lines = nodes[index], source.splitlines()
        before, after = lines[: node.lineno - 1], lines[node.end_lineno :]
        for smaller in ("\n".join([*before, *filler, *after]) for filler in ([], [" " * node.col_offset + "pass"])):
            try:
                if difference(smaller, mode):
                    source = smaller
                    break
            except SyntaxError:
                continue
        else:
            index += 1


def main(name, first, count):
    warnings.simplefilter("ignore", SyntaxWarning)
    mode = MODES[name]
    failed = [seed for seed in range(first, first + count) if difference(generate(seed), mode)]
    for seed in failed[:MOST_SHOWN]:
        source = shrink(generate(seed), mode)
        numbered = (f"{number:3} {line}" for number, line in enumerate(source.splitlines(), 1) if line)
        print(f"seed {seed}", *numbered, *difference(source, mode), sep="\n", flush=True)
    print(f"{count - len(failed)} of {count} programs are unchanged", *failed)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
