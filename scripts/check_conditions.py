"""Lists the conditions in the rules, or in the analysis, that no row of their tables depends on.

python scripts/check_conditions.py rules
python scripts/check_conditions.py analysis

Each mutant drops one operand of an `and` or an `or`, or makes one test constant.
"""

import argparse
import ast
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import pytest

TESTS = Path(__file__).parents[1] / "tests"
TABLES = {"rules": ["test_rules.py", "test_cures.py"], "analysis": ["test_analysis.py", "test_plans.py"]}
MODULES = {
    "rules": "advice case check_then_act clobbered_write failed_use loser lost_update mutated_during_iteration recheck "
    "stores",
    "analysis": "assignments bounds calls comparisons expressions flow loops parts positions state",
}


class Rows:
    """A pytest plugin that only collects. To call the rows directly takes a hundredth of the time."""

    def __init__(self) -> None:
        self._rows: list[Callable[[], object]] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            if isinstance(item, pytest.Function) and hasattr(item, "callspec"):
                self._rows.append(partial(item.obj, **item.callspec.params))

    def hold(self) -> bool:
        for index, row in enumerate(self._rows):
            try:
                row()
            except Exception:
                self._rows.insert(0, self._rows.pop(index))  # it may well catch the next one too
                return False
        return True


def functions_in(module: ModuleType) -> Iterator[tuple[ast.FunctionDef, FunctionType]]:
    for top in ast.parse(Path(str(module.__file__)).read_text()).body:
        owner = getattr(module, top.name) if isinstance(top, ast.ClassDef) else module
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, ast.FunctionDef):
                member = vars(owner)[node.name]
                yield node, getattr(member, "fget", None) or getattr(member, "__wrapped__", member)


def mutate(function: ast.FunctionDef) -> Iterator[ast.expr]:
    """Changes the tree for as long as each condition is yielded."""
    for node in list(ast.walk(function)):
        if isinstance(node, ast.BoolOp):
            for index, operand in enumerate(node.values):
                node.values[index] = ast.copy_location(ast.Constant(isinstance(node.op, ast.And)), operand)
                yield operand
                node.values[index] = operand
        elif isinstance(node, ast.If | ast.IfExp) and not isinstance(test := node.test, ast.BoolOp):
            for outcome in (False, True):
                node.test = ast.copy_location(ast.Constant(outcome), test)
                yield test
            node.test = test


@contextmanager
def running(function: FunctionType, node: ast.FunctionDef) -> Iterator[None]:
    constants, original = compile(ast.Module([node], []), "mutant", "exec").co_consts, function.__code__
    function.__code__ = next(code for code in constants if isinstance(code, CodeType) and code.co_name == node.name)
    try:
        yield
    finally:
        function.__code__ = original


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("package", choices=TABLES)
    package, rows = parser.parse_args().package, Rows()
    tables = [str(TESTS / name) for name in TABLES[package]]
    if pytest.main(["--collect-only", "-qq", *tables], [rows]) or not rows.hold():
        sys.exit("The tables fail as they are.")
    total = survivors = 0
    for name in MODULES[package].split():
        for node, function in functions_in(importlib.import_module(f"awaitsan.{package}.{name}")):
            for condition in mutate(node):
                total += 1
                with running(function, node):
                    if rows.hold():
                        survivors += 1
                        print(f"{package}/{name}.py:{condition.lineno}: {ast.unparse(condition)}")
    print(f"{survivors} of {total} mutants survive")


if __name__ == "__main__":
    main()
