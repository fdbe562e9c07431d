"""Every example shows its bug, and its fix is quiet."""

import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"

# name: kind, state, wrong output, right output
EXPECTED = {
    "lost_update": ("lost-update", "Account.balance", "balance is 10", "balance is 20"),
    "lost_update_trio": ("lost-update", "Account.balance", "balance is 10", "balance is 20"),
    "kubekey": ("clobbered-write", "config[key]", "small=250 large=250", "small=30 large=250"),
    "kops": ("check-then-act", "clients[region]", "two clients", "one client"),
    "kustomize": ("clobbered-write", "schema_version", "legacy=v1.30", "legacy=v1.20"),
    "stock": ("lost-update", "products.stock", "stock is 9", "stock is 8"),
    "helm": ("mutated-during-iteration", "registry", "changed size during iteration", "discovered 3 kinds"),
}


def test_every_example_is_tested_and_listed():
    files = {path.name for path in EXAMPLES.glob("*.py")}
    assert files == {f"{name}{suffix}.py" for name in EXPECTED for suffix in ("", "_fixed")}
    readme = (EXAMPLES / "README.md").read_text()
    assert [name for name in files if f"({name})" not in readme] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_example_races(project, name):
    kind, state, wrong, _ = EXPECTED[name]
    run = project.awaitsan("run", "--report", "out.jsonl", EXAMPLES / f"{name}.py")
    assert run.returncode == 66, run.stderr
    assert wrong in run.stdout
    assert [(finding["kind"], finding["state"]) for finding in project.findings()] == [(kind, state)]


@pytest.mark.parametrize("name", EXPECTED)
def test_fix_is_quiet(project, name):
    run = project.awaitsan("run", EXAMPLES / f"{name}_fixed.py")
    assert run.returncode == 0, run.stderr
    assert EXPECTED[name][3] in run.stdout


@pytest.mark.parametrize(
    ("name", "suspension"), [("kubekey", "await connect(node)"), ("helm", "await ask_server(kind)")]
)
def test_strict_needs_no_await_between_the_accesses(project, name, suspension):
    source = (EXAMPLES / f"{name}.py").read_text()
    assert suspension in source
    project.write("main.py", source.replace(suspension, "pass"))
    assert project.awaitsan("run", "main.py").returncode == 0

    run = project.awaitsan("run", "--strict", "--report", "out.jsonl", "main.py")
    assert run.returncode == 66, run.stderr
    assert {(finding["kind"], finding["first"]) for finding in project.findings()} == {("data-race", None)}


def test_the_suite_passes_until_its_call_is_doubled(project):
    shutil.copytree(EXAMPLES / "suite", project.root / "suite")
    assert project.python("-m", "pytest", "--awaitsan", "suite").returncode == 0
    run = project.python("-m", "pytest", "--awaitsan-twice", "suite")
    assert run.returncode == 1 and "check-then-act on Weather.token" in run.stdout


def test_service_demo(project):
    run = project.python(EXAMPLES / "service" / "demo.py")
    assert run.returncode == 0, run.stderr
    assert "lost update of Show.seats" in run.stdout
    lines = run.stdout.splitlines()
    assert len({line for line in lines if "request_id = " in line}) == 2
    assert max(len(line) for line in lines if "self.seats" in line) <= 140
