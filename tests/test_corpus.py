"""Whole programs whose file names state the verdict.

`racy_NAME.py` has one bug. Its docstring starts with the kind, and comments mark the three accesses.
`safe_NAME.py` is correct; where it has a racy twin, the two differ only by the fix.
`missed_NAME.py` has a bug that awaitsan does not find. Rename it to `racy_NAME.py` once it does.

Each program prints SYMPTOM if its bug really happened, and CLEAN otherwise.
"""

import ast
import re
from pathlib import Path

import pytest

CORPUS = Path(__file__).parent / "corpus"
ROLES = ("first", "other", "then")


def programs(verdict):
    return sorted(path.name for path in CORPUS.glob(f"{verdict}_*.py"))


def source_of(name):
    return (CORPUS / name).read_text()


def marked_lines(name, role):
    lines = enumerate(source_of(name).splitlines(), start=1)
    return {number for number, line in lines if re.search(rf"  # (\w+, )*{role}\b", line)}


def run(project, name):
    project.write(name, source_of(name))
    return project.awaitsan("run", "--report", "out.jsonl", name)


def test_the_corpus_is_not_empty():
    assert programs("racy")
    assert programs("safe")


def test_every_file_name_states_a_verdict():
    assert {path.name for path in CORPUS.glob("*.py")} == {*programs("racy"), *programs("safe"), *programs("missed")}


def test_every_bug_has_a_safe_twin():
    twins = {"safe_" + name.partition("_")[2] for name in programs("racy") + programs("missed")}
    assert twins <= set(programs("safe"))


@pytest.mark.parametrize("name", programs("racy"))
def test_racy_program_gives_one_finding_at_the_marked_lines(project, name):
    kind = ast.get_docstring(ast.parse(source_of(name))).partition(":")[0]
    result = run(project, name)
    findings = project.findings()

    assert result.stdout == "SYMPTOM\n", result.stderr
    assert [(finding["kind"], finding["evidence"]) for finding in findings] == [(kind, "observed")], result.stderr
    assert result.returncode == 66, result.stderr
    for role in ROLES:
        access = findings[0][role]
        assert access is not None, f"no {role}\n{result.stderr}"
        lines = {frame["line"] for frame in [access, *access["stack"]] if Path(frame["file"]).name == name}
        assert lines & marked_lines(name, role), f"{role} is at an unmarked line\n{result.stderr}"


@pytest.mark.parametrize("name", programs("safe"))
def test_safe_program_is_silent_and_prints_what_it_does_unwatched(project, name):
    result = run(project, name)

    assert (result.returncode, project.findings()) == (0, []), result.stderr
    assert result.stdout == project.python(name).stdout == "CLEAN\n"
    assert project.records("summary")[-1]["modules"] == ["__main__"], "it was not watched"
    assert project.records("summary")[-1]["functions_run"] > 0, "no probe ran"


@pytest.mark.parametrize("name", programs("missed"))
def test_known_miss_is_still_missed(project, name):
    result = run(project, name)

    assert result.stdout == "SYMPTOM\n", result.stderr
    assert not project.findings(), f"{name} is caught now: rename it to racy_*.py\n{result.stderr}"
    assert result.returncode == 0, result.stderr
