"""The script that checks the rewriter on CPython's own code."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parent.parent / "scripts/check_language.py")


def test_standard_modules_are_rewritten_in_each_variant(project):
    done = project.python(SCRIPT, "--stdlib", "--every", "100")
    assert re.search(r"^[1-9]\d* modules .*: 0 could not be rewritten$", done.stdout, re.MULTILINE), done.stdout
    assert done.returncode == 0


def test_a_language_test_has_one_outcome_in_each_variant(project):
    if not find_spec("test") or not find_spec("test.test_augassign"):
        pytest.skip("this interpreter has no test package")
    done = project.python(SCRIPT, "test_augassign")
    assert re.search(r"^[1-9]\d* tests .*: 0 differences", done.stdout, re.MULTILINE), done.stdout
    assert done.returncode == 0
