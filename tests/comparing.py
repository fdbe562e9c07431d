"""Runs a program plain and in each mode, and compares what it prints."""

import textwrap

MODES = {
    "default": (),
    "switchable": ("--sample-rate", "0.5"),
    "between bursts": ("--sample-rate", "0.000001"),
    "ordered": ("--predict", "--strict"),
    "lingers": ("--provoke", "--seed", "1"),
}


def assert_same_output(project, source, modes=tuple(MODES)):
    project.write("case.py", "import asyncio\n" + textwrap.dedent(source))
    plain = project.python("case.py")
    assert (plain.returncode, plain.stderr) == (0, "")
    assert plain.stdout
    for mode in modes:
        watched = project.awaitsan("run", "--exit-zero", *MODES[mode], "case.py")
        assert watched.returncode == 0, (mode, watched.stderr)
        assert watched.stdout == plain.stdout, mode
        assert "Traceback" not in watched.stderr, (mode, watched.stderr)
