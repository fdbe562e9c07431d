"""An independent judge: a generated program's own final state says whether an update was lost."""

import json
from pathlib import Path

import pytest
from conftest import Project

PROGRAMS = 60


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("oracle"))
    done = project.python("-m", "generators.races", 0, PROGRAMS, PYTHONPATH=str(Path(__file__).parent))
    assert done.returncode == 0, done.stderr
    return [run | {"file": str(project.root / run["file"])} for run in map(json.loads, done.stdout.splitlines())]


def test_a_lost_update_is_reported(runs):
    losing = [run for run in runs if run["lost"]]
    assert len(losing) > PROGRAMS // 2
    assert [run for run in losing if not run["found"]] == []


def test_the_same_program_under_one_lock_is_silent(runs):
    locked = [run for run in runs if run["is_locked"]]
    assert len(locked) == PROGRAMS
    assert [run for run in locked if run["lost"] or run["found"]] == []
