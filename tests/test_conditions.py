"""The script that looks for conditions which no table depends on."""

import re
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "scripts/check_conditions.py"


def test_each_condition_of_the_rules_matters_to_a_row(project):
    done = project.python(SCRIPT, "rules")
    assert re.search(r"^0 of [1-9]\d\d+ mutants survive$", done.stdout, re.MULTILINE), done.stdout + done.stderr


def test_a_condition_is_listed_once_its_rows_are_gone(project):
    done = project.python(SCRIPT, "rules", PYTEST_ADDOPTS="-k 'not loser'")
    assert re.search(r"^rules/loser.py:\d+: is_a_timeout$", done.stdout, re.MULTILINE), done.stdout + done.stderr
