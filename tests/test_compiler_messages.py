"""A clean module is compiled only in its rewritten form. So that has to show whether the source is clean."""

import itertools
import warnings

import pytest

from awaitsan.plan import Variant
from awaitsan.rewrite.compiler import compile_watched

OPERANDS = ["[x]", "[z for z in y]", "{x}", "{1: x}", "(1, x)", "(1, 2)", "'a'", "f'{x}'", "1", "x.a", "x()", "x[0]"]
DOUBTFUL = ["r = {}[{}]", "return ({})({})", "if {} is {}: await x", "assert ({}, {})", "{}[{}] += await x"]
INVALID = [
    "x.a(k=1, k=2)",
    "x.__debug__ = 1",
    "*x.a = y",
    "x.a; global x",
    "nonlocal z",
    "if x.a: break",
    "[(z := 1) for z in x.a]",
    "[z for z in (w := x.a)]",
    "[(yield) for z in x.a]",
    "yield x.a; return x.b",
    "lambda: await x.a",
    "from os import *",
]


def complains(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            function(*arguments, **options)
        except (SyntaxError, SyntaxWarning):
            return True
    return False


@pytest.mark.parametrize("variant", [Variant(), Variant(switchable=True, ordered=True, lingers=True)])
def test_no_probe_hides_an_error_or_a_warning_or_adds_one(variant):
    lines = INVALID + [form.format(*pair) for form in DOUBTFUL for pair in itertools.product(OPERANDS, repeat=2)]
    sources = [f"async def f(x, y):\n    {line}\n".encode() for line in lines]
    faulty = [source for source in sources if complains(compile, source, "m.py", "exec")]
    assert len(sources) / 4 < len(faulty) < len(sources) * 3 / 4
    assert [item for item in sources if complains(compile_watched, item, "m.py", variant, may_warn=False)] == faulty


@pytest.mark.parametrize("action", ["default", "error"])
@pytest.mark.parametrize("line", ["x is 1", "'\\d'", "[x](1)", "x"])
def test_an_import_shows_what_it_would_have_the_first_time_and_the_second(project, line, action):
    project.write("bank.py", (project.root / "bank.py").read_text() + f"def f(x): return {line}\n")
    project.write("main.py", "try:\n    import bank\nexcept SyntaxError as error:\n    print(error)\n")

    def messages(cache, *launcher):
        runs = [project.python("-W", action, *launcher, "main.py", PYTHONPYCACHEPREFIX=cache) for _ in range(2)]
        return [[line for line in (run.stdout + run.stderr).splitlines() if "bank.py" in line] for run in runs]

    plain = messages("plain")
    assert bool(plain[0]) == (line != "x")
    assert messages("watched", "-m", "awaitsan", "run") == plain
