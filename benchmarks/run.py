"""Measures awaitsan, as ratios to plain runs in the same invocation: python benchmarks/run.py [SECTION...]."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched

HERE = Path(__file__).parent
MODES: dict[str, list[str]] = {
    "awaitsan": [],
    "sampled": ["--sample-rate", "0.01"],
    "predict": ["--predict"],
    "strict": ["--strict"],
}
WORKLOADS = ("service", "switches", "windows", "compute")
# By the luck of its heap, glibc may map and unmap each socket buffer. That slows a plain run by up to a quarter.
STEADY_ALLOCATOR = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(16 << 20))

Figures = dict[str, float]


def run(workload: str, mode: str, scale: float = 1, **variables: str) -> Figures:
    launcher = ["-m", "awaitsan", "run", "--exit-zero", "--include", "aiohttp", *MODES[mode]] if mode in MODES else []
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "AWAITSAN"))}
    environment |= STEADY_ALLOCATOR | variables | ({"PYTHONASYNCIODEBUG": "1"} if mode == "asyncio debug" else {})
    command = [sys.executable, *launcher, "child.py", workload, str(scale)]
    done = subprocess.run(command, cwd=HERE, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{workload} failed in mode {mode!r}:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout)
    return figures


def best(workload: str, modes: list[str], repeats: int, scale: float = 1) -> dict[str, Figures]:
    """The modes take turns, so that a slow spell of the machine hits them all. Each figure is the least seen."""
    rounds = [{mode: run(workload, mode, scale) for mode in modes} for _ in range(repeats)]
    return {mode: {key: min(item[mode][key] for item in rounds) for key in rounds[0][mode]} for mode in modes}


def show(label: str, results: dict[str, Figures], key: str) -> None:
    ratios = (f"{mode} {item[key] / results['plain'][key]:.2f}x" for mode, item in results.items() if mode != "plain")
    print(f"{label}: {', '.join(ratios)}", flush=True)


def slowdown(repeats: int) -> None:
    for workload in WORKLOADS:
        results = best(workload, ["plain", "awaitsan", "sampled"], repeats)
        show(f"{workload}, time", results, "cpu")
        show(f"{workload}, peak memory", results, "memory")
        if workload == "service":
            show("service, 99th-percentile latency", results, "p99")
            show("importing aiohttp, warm cache", results, "import")


def debug_mode(repeats: int) -> None:
    for workload in WORKLOADS:
        show(f"{workload}, time", best(workload, ["plain", "asyncio debug"], 1, scale=0.25), "cpu")


def ordering(repeats: int) -> None:
    show("service, time", best("service", ["plain", "predict", "strict"], repeats), "cpu")


def growth(repeats: int) -> None:
    for workload, mode in (("crowd", "awaitsan"), ("requests", "awaitsan"), ("requests", "predict")):
        small, large = run(workload, mode), run(workload, mode, 10)
        each, memory = large["cpu"] / small["cpu"] / 10, large["memory"] / small["memory"]
        print(f"{workload}, {mode}, 100,000 tasks against 10,000: time for each {each:.2f}x, memory {memory:.2f}x")
    for shape, source in (("function", _long_function), ("module", _long_module)):
        small_time, large_time = (min(_time_to_rewrite(source(size)) for _ in range(repeats)) for size in (40, 400))
        print(f"rewriting a {shape} ten times the size: {large_time / small_time:.1f}x", flush=True)


def _long_function(steps: int) -> str:
    step = "    v{0} = self.a{0}\n    if v{0} is None:\n        self.a{0} = await self.load(v{0})\n"
    return "async def f(self):\n" + "".join(map(step.format, range(steps)))


def _long_module(functions: int) -> str:
    return "".join(_long_function(3).replace("def f", f"def f{index}") for index in range(functions))


def _time_to_rewrite(source: str) -> float:
    began = time.process_time()
    compile_watched(source.encode(), "<benchmark>", Variant())
    return time.process_time() - began


def production(repeats: int) -> None:
    for rate in ("0.1", "0.01", "0.001"):
        with tempfile.TemporaryDirectory() as folder:
            reports = [f"{folder}/{index}.jsonl" for index in range(min(repeats, 3))]
            waits = [run("racy", "awaitsan", AWAITSAN_SAMPLE_RATE=rate, AWAITSAN_REPORT=r)["waited"] for r in reports]
        print(f"first finding at rate {rate}: median {statistics.median(waits):.1f} s", flush=True)
    small, large = run("requests", "sampled", 10), run("requests", "sampled", 100)
    print(f"requests, sampled, 1,000,000 against 100,000: memory {large['memory'] / small['memory']:.2f}x")


SECTIONS: dict[str, Callable[[int], None]] = {
    section.__name__: section for section in (slowdown, debug_mode, ordering, growth, production)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()!r}")
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.repeats)
