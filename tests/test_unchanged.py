"""Generated programs do the same plain and rewritten: results, order, tracebacks, `locals()`, lifetimes and traces."""

from pathlib import Path

import pytest

PROGRAMS = {
    "default": 25,
    "hot": 6,
    "switchable": 10,
    "ordered": 6,
    "lingers": 6,
    "provoked": 6,
    "traced": 6,
    "traced-switchable": 6,
    "traced-ordered": 8,
    "sampled": 6,
    "traced-sampled": 6,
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
