"""Checks that rewriting changes nothing, on CPython's own code.

    python scripts/check_language.py                  the language tests, plain and in every variant
    python scripts/check_language.py test_dict        only these tests
    python scripts/check_language.py --stdlib         every standard module must rewrite and compile

The exit status is 1 if there is a difference. The language tests need an interpreter that has its `test` package.
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import unittest
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CodeType

import awaitsan
from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched
from awaitsan.runtime.process import Process

LANGUAGE_TESTS = (
    *("test_grammar", "test_coroutines", "test_asyncgen", "test_patma", "test_scope", "test_named_expressions"),
    *("test_augassign", "test_listcomps", "test_class", "test_super", "test_with", "test_dict"),
)
VARIANTS = {
    "default": Variant(),
    "switchable": Variant(switchable=True),
    "ordered": Variant(ordered=True),
    "lingers": Variant(ordered=True, lingers=True),
}
# These look at the compiled code itself, which is what rewriting changes.
INSPECT_BYTECODE: dict[str, str] = {}
SECONDS_FOR_A_MODULE = 600

Outcomes = dict[str, tuple[str, str]]  # for each test, its result and the traceback of a failure


def each_test(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from each_test(item) if isinstance(item, unittest.TestSuite) else [item]


def watching(variant: Variant) -> AbstractContextManager[object]:
    return awaitsan.watch(predict=variant.ordered, strict=variant.ordered, provoke=variant.lingers, seed=1)


def link(source: bytes, path: str, variant: Variant) -> CodeType:
    assert Process.instance is not None, "only a watched process has probes to link"
    return Process.instance.linker.link(compile_watched(source, path, variant))


def run_here(name: str, variant: Variant | None) -> Outcomes:
    spec = find_spec(f"test.{name}")
    assert spec is not None and spec.origin is not None
    source = Path(spec.origin).read_bytes()
    module = sys.modules[spec.name] = module_from_spec(spec)
    setattr(sys.modules["test"], name, module)
    result = unittest.TestResult()
    with watching(variant) if variant else nullcontext():
        code = (
            link(source, spec.origin, variant) if variant else compile(source, spec.origin, "exec", dont_inherit=True)
        )
        exec(code, module.__dict__)
        suite = unittest.defaultTestLoader.loadTestsFromModule(module)
        outcomes: Outcomes = {test.id(): ("passed", "") for test in each_test(suite)}
        suite.run(result)
    for label, tests in (("skipped", result.skipped), ("failed", result.failures), ("error", result.errors)):
        for test, text in tests:
            outcomes[getattr(test, "test_case", test).id()] = label, text  # a subtest counts as its parent
    return {test.removeprefix("test."): outcome for test, outcome in outcomes.items()}


def run_apart(name: str, variant: str) -> Outcomes:
    """In a new process and an empty folder, so that a plain run is really plain."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "outcomes.json")
        command = [sys.executable, os.path.abspath(__file__), name, "--child", variant, str(output)]
        environment = os.environ | {"_AWAITSAN_FAULTS_ARE_FATAL": "1"}
        try:
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=SECONDS_FOR_A_MODULE
            )
        except subprocess.TimeoutExpired:
            raise ChildProcessError(f"no result after {SECONDS_FOR_A_MODULE} seconds") from None
        if done.returncode or not output.exists():
            raise ChildProcessError(f"exit status {done.returncode}\n{done.stderr[-3000:]}")
        return {test: (label, text) for test, (label, text) in json.loads(output.read_text()).items()}


def check_language(names: list[str], variants: list[str]) -> int:
    tests, differences, explained = 0, 0, set()
    absent = "absent", ""
    for name in names:
        plain = run_apart(name, "plain")
        tests += len(plain)
        for variant in variants:
            try:
                rewritten = run_apart(name, variant)
            except ChildProcessError as error:
                differences += 1
                print(f"{name} [{variant}]: {error}", flush=True)
                continue
            for test in sorted(plain.keys() | rewritten.keys()):
                (before, _), (after, text) = plain.get(test, absent), rewritten.get(test, absent)
                if before != after and test in INSPECT_BYTECODE:
                    explained.add(test)
                elif before != after:
                    differences += 1
                    print(f"{test} [{variant}]: {before} when plain, {after} when rewritten\n{text}", flush=True)
    for test in sorted(explained):
        print(f"expected: {test} {INSPECT_BYTECODE[test]}")
    print(f"{tests} tests in {', '.join(variants)}: {differences} differences, {len(explained)} inspect bytecode")
    return differences


def standard_modules(with_tests: bool) -> list[Path]:
    root = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "dist-packages"} | (set() if with_tests else {"test", "tests", "idle_test"})
    return sorted(path for path in root.rglob("*.py") if left_out.isdisjoint(path.relative_to(root).parts))


def check_stdlib(paths: list[Path], variants: list[str]) -> int:
    modules = lines = failures = 0
    warnings.simplefilter("ignore")
    for path in paths:
        source = path.read_bytes()
        try:
            compile(source, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            continue  # test data that is wrong on purpose
        modules, lines = modules + 1, lines + source.count(b"\n")
        for variant in variants:
            try:
                with watching(VARIANTS[variant]):
                    link(source, str(path), VARIANTS[variant])
            except Exception as error:
                failures += 1
                print(f"{path} [{variant}]: {type(error).__name__}: {error}", flush=True)
    print(f"{modules} modules of {lines:,} lines in {', '.join(variants)}: {failures} could not be rewritten")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="TEST", help="modules of CPython's test package")
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="repeatable (default: all)")
    parser.add_argument("--stdlib", action="store_true", help="rewrite and compile the standard library instead")
    parser.add_argument("--with-tests", action="store_true", help="with --stdlib: also its test packages")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="with --stdlib: only every Nth module")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        variant, output = options.child
        Path(output).write_text(json.dumps(run_here(options.names[0], VARIANTS.get(variant))))
        return 0
    if options.every < 1:
        parser.error("--every must be at least 1")
    variants, names = options.variant or list(VARIANTS), options.names or list(LANGUAGE_TESTS)
    print(f"Python {sys.version.split()[0]}", flush=True)
    if options.stdlib:
        return int(check_stdlib(standard_modules(options.with_tests)[:: options.every], variants) > 0)
    if missing := [name for name in names if not find_spec("test") or not find_spec(f"test.{name}")]:
        parser.error(f"this interpreter has no test.{missing[0]}")
    return int(check_language(names, variants) > 0)


if __name__ == "__main__":
    sys.exit(main())
