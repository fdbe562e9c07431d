"""Measures awaitsan, as ratios to plain runs in the same invocation: python benchmarks/run.py [SECTION...]."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import awaitsan
from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched

HERE = Path(__file__).parent
WITH_AIOHTTP = ["--include", "aiohttp"]
MODES: dict[str, list[str]] = {
    "awaitsan": WITH_AIOHTTP,
    "own code": [],
    "not compiled": WITH_AIOHTTP,
    "sampled": [*WITH_AIOHTTP, "--sample-rate", "0.01"],
    "own code, sampled": ["--sample-rate", "0.01"],
    "predict": [*WITH_AIOHTTP, "--predict"],
    "strict": [*WITH_AIOHTTP, "--strict"],
}
WORKLOADS = ("service", "switches", "windows", "compute")
# By the luck of its heap, glibc may map and unmap each socket buffer. That slows a plain run by up to a quarter.
STEADY_ALLOCATOR = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(16 << 20))
SCRATCH = tempfile.TemporaryDirectory()

Figures = dict[str, float]


def run(workload: str, mode: str, scale: float = 1, **variables: str) -> Figures:
    report = Path(SCRATCH.name, "report.jsonl")
    report.write_text("")
    launcher = ["-m", "awaitsan", "run", "--exit-zero", *MODES[mode]] if mode in MODES else []
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "AWAITSAN"))}
    environment |= STEADY_ALLOCATOR | {"AWAITSAN_REPORT": str(report)} | variables
    environment |= {"PYTHONASYNCIODEBUG": "1"} if mode == "asyncio debug" else {}
    environment |= {"PYTHONPATH": _without_the_compiled_part()} if mode == "not compiled" else {}
    command = [sys.executable, *launcher, "child.py", workload, str(scale)]
    done = subprocess.run(command, cwd=HERE, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{workload} failed in mode {mode!r}:\n{done.stderr}")
    if launcher and "sampled" not in mode and not _has_its_race(report, workload):
        sys.exit(f"{workload} was not watched to its end in mode {mode!r}:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout)
    return figures


def _has_its_race(report: Path, workload: str) -> bool:
    findings = [record for record in map(json.loads, report.read_text().splitlines()) if record["type"] == "finding"]
    return any(item["kind"] == "lost-update" and item["then"]["file"].endswith(f"{workload}.py") for item in findings)


def _without_the_compiled_part() -> str:
    package, ignored = Path(awaitsan.__file__).parent, shutil.ignore_patterns("*.so", "*.pyd")
    if not Path(SCRATCH.name, "awaitsan").exists():
        shutil.copytree(package, Path(SCRATCH.name, "awaitsan"), ignore=ignored)
    return SCRATCH.name


def rounds(workload: str, modes: list[str], repeats: int, scale: float = 1) -> list[dict[str, Figures]]:
    """The modes take turns, so that a slow spell of the machine hits them all."""
    return [{mode: run(workload, mode, scale) for mode in modes} for _ in range(repeats)]


def show(label: str, results: list[dict[str, Figures]], key: str) -> None:
    """The median of each round's ratio. The least times would favour short runs, which fit into a quick spell."""
    ratios = {mode: [item[mode][key] / item["plain"][key] for item in results] for mode in list(results[0])[1:]}
    shown = (f"{mode} {statistics.median(each):.2f}x" for mode, each in ratios.items())
    print(f"{label}: {', '.join(shown)}", flush=True)


def slowdown(repeats: int) -> None:
    for workload in WORKLOADS:
        own_code = ["own code", "own code, sampled"] * (workload == "service")
        results = rounds(workload, ["plain", "awaitsan", "sampled", *own_code], repeats)
        show(f"{workload}, time", results, "cpu")
        show(f"{workload}, peak memory", results, "memory")
        if workload == "service":
            show("service, 99th-percentile latency", results, "p99")
    show("routes, time", rounds("routes", ["plain", "own code", "own code, sampled"], repeats), "cpu")


def alternatives(repeats: int) -> None:
    for workload in WORKLOADS:
        results = rounds(workload, ["plain", "not compiled", "asyncio debug"], repeats, scale=0.25)
        show(f"{workload}, time", results, "cpu")


def stores(repeats: int) -> None:
    socket = os.environ["REDIS_SOCKET"] = f"{SCRATCH.name}/redis"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while not os.path.exists(socket) and server.poll() is None:
                time.sleep(0.01)
            show("stores, time", rounds("stores", ["plain", "own code", "own code, sampled"], repeats), "cpu")
            small, large = run("stores", "own code"), run("stores", "own code", 10)
            print(f"stores, 10,000 requests against 1,000: memory {large['memory'] / small['memory']:.2f}x")
        finally:
            server.terminate()
    show("rows, time", rounds("rows", ["plain", "own code"], repeats), "cpu")


def start(repeats: int) -> None:
    """A copy of SQLAlchemy is in the script's scope. The first run of each pair fills the cache for the second."""
    spec, times = find_spec("sqlalchemy"), defaultdict(list)
    assert spec is not None and spec.origin is not None
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "AWAITSAN"))}
    for launcher in ([], ["-m", "awaitsan", "run"]) * min(repeats, 3):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(Path(spec.origin).parent, f"{folder}/sqlalchemy", ignore=shutil.ignore_patterns("*.pyc"))
            Path(folder, "main.py").write_text("import sqlalchemy.orm, time\nprint(time.process_time())\n")
            for cache in ("no cache", "cache"):
                command = [sys.executable, *launcher, "main.py"]
                done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
                times[cache, bool(launcher)].append(float(done.stdout))
    for cache in ("no cache", "cache"):
        print(f"importing SQLAlchemy, {cache}: {min(times[cache, True]) / min(times[cache, False]):.2f}x", flush=True)


def ordering(repeats: int) -> None:
    show("service, time", rounds("service", ["plain", "predict", "strict"], repeats), "cpu")


def growth(repeats: int) -> None:
    for workload, mode in (("crowd", "awaitsan"), ("requests", "awaitsan"), ("requests", "predict")):
        each, memory = _tenfold(workload, mode, repeats)
        print(f"{workload}, {mode}, 100,000 tasks against 10,000: time for each {each:.2f}x, memory {memory:.2f}x")
    for mode in ("awaitsan", "predict"):
        each, _ = _tenfold("batch", mode, repeats)
        print(f"batch, {mode}, 3,000 rows against 300: time for each {each:.2f}x")
    each, _ = _tenfold("churn", "awaitsan", repeats)
    print(f"churn, 20,000 keys against 2,000: time for each {each:.2f}x")
    each, _ = _tenfold("expiry", "predict", repeats)
    print(f"expiry, predict, 20,000 keys against 2,000: time for each {each:.2f}x")
    each, _ = _tenfold("harvest", "awaitsan", repeats)
    print(f"harvest, 15,000 children against 1,500: time for each {each:.2f}x")
    each, _ = _tenfold("imports", "awaitsan", repeats)
    print(f"imports, 20,000 rows against 2,000: time for each {each:.2f}x")
    show("churn, time", rounds("churn", ["plain", "awaitsan"], repeats, 10), "cpu")
    for shape, source in (("function", _long_function), ("module", _long_module)):
        ratio = statistics.median(_time_to_rewrite(source(400)) / _time_to_rewrite(source(40)) for _ in range(repeats))
        print(f"rewriting a {shape} ten times the size: {ratio:.1f}x", flush=True)


def _tenfold(workload: str, mode: str, repeats: int) -> tuple[float, float]:
    """Time for each unit of work, and memory, at ten times the size. Noise alone can double one pair's ratio."""
    pairs = [(run(workload, mode), run(workload, mode, 10)) for _ in range(repeats)]
    time_for_each = statistics.median(large["cpu"] / small["cpu"] / 10 for small, large in pairs)
    return time_for_each, statistics.median(large["memory"] / small["memory"] for small, large in pairs)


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
        waits = [run("racy", "awaitsan", AWAITSAN_SAMPLE_RATE=rate)["waited"] for _ in range(min(repeats, 3))]
        print(f"first finding at rate {rate}: median {statistics.median(waits):.1f} s", flush=True)
    small, large = run("requests", "sampled", 10), run("requests", "sampled", 100)
    print(f"requests, sampled, 1,000,000 against 100,000: memory {large['memory'] / small['memory']:.2f}x")


SECTIONS: dict[str, Callable[[int], None]] = {
    section.__name__: section for section in (slowdown, alternatives, stores, start, ordering, growth, production)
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
