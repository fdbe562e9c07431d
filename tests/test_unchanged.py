"""Generated programs do the same plain and rewritten: results, order, tracebacks, `locals()`, lifetimes and traces."""

from pathlib import Path

import pytest

PROGRAMS = {
    "default": 40,
    "hot": 10,
    "switchable": 15,
    "ordered": 15,
    "lingers": 10,
    "provoked": 10,
    "traced": 10,
    "traced-switchable": 10,
    "traced-ordered": 10,
}


@pytest.mark.parametrize("mode", PROGRAMS)
def test_generated_programs_are_unchanged(project, mode):
    count, first = PROGRAMS[mode], 1000 * list(PROGRAMS).index(mode)
    done = project.python(
        "-m", "generators.compare", mode, first, count, PYTHONPATH=str(Path(__file__).parent), PYTHONHASHSEED="0"
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"{count} of {count} programs are unchanged\n", done.stdout
    assert done.stderr == ""
