"""Where settings come from, what a wrong one says, and baselines."""

import pytest


def test_precedence(project):
    def reports():
        written = [path.name for path in project.root.glob("*.jsonl") if project.findings(path.name)]
        for path in project.root.glob("*.jsonl"):
            path.unlink()
        return written

    project.write("pyproject.toml", '[tool.awaitsan]\nreport = "file.jsonl"\n')
    project.write("app.py", "import awaitsan\nawaitsan.install(report='keyword.jsonl')\nimport main\n")
    project.awaitsan("run", "main.py")
    assert reports() == ["file.jsonl"]
    project.python("app.py")
    assert reports() == ["keyword.jsonl"]
    project.python("app.py", AWAITSAN_REPORT="variable.jsonl")
    assert reports() == ["variable.jsonl"]
    project.awaitsan("run", "--report", "flag.jsonl", "app.py", AWAITSAN_REPORT="variable.jsonl")
    assert reports() == ["flag.jsonl"]


def test_a_variable_can_switch_off_what_the_file_switched_on(project):
    project.write("pyproject.toml", "[tool.awaitsan]\nexit_zero = true\n")
    assert project.awaitsan("run", "main.py", AWAITSAN_EXIT_ZERO="0").returncode == 66


def test_a_bom_crlf_and_a_string_for_a_list(project):
    project.write("pyproject.toml", '[tool.awaitsan]\r\nexclude = "bank"\r\n'.encode("utf-8-sig"))
    run = project.awaitsan("run", "main.py")
    assert (run.returncode, run.stdout) == (0, "1\n"), run.stderr


@pytest.mark.parametrize(
    ("toml", "env", "words"),
    [
        ('exlude = ["bank"]', {}, ["pyproject.toml", "exlude", "exclude"]),
        ("include = [1]", {}, ["pyproject.toml", "include"]),
        ("strict = = true", {}, ["pyproject.toml", "line 2"]),
        ("", {"AWAITSAN_SAMPLE_RATE": "often"}, ["AWAITSAN_SAMPLE_RATE", "often"]),
    ],
    ids=["unknown key", "wrong type", "broken file", "wrong variable"],
)
def test_a_wrong_setting_names_its_place_and_cause(project, toml, env, words):
    project.write("pyproject.toml", f"[tool.awaitsan]\n{toml}\n")
    run = project.awaitsan("run", "main.py", **env)
    assert (run.returncode, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert [word for word in words if word not in line] == []


def test_only_new_findings_fail(project):
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    project.awaitsan("report", "out.jsonl", "--format", "baseline", "--output", "baseline.txt")
    [known] = project.findings()

    for baseline in ("out.jsonl", "baseline.txt"):
        run = project.awaitsan("run", "--baseline", baseline, "main.py")
        assert run.returncode == 0, run.stderr
        assert "lost update" not in run.stderr
        assert "baseline" in run.stderr

    project.write("bank.py", (project.root / "bank.py").read_text().replace("balance", "savings"))
    run = project.awaitsan("run", "--baseline", "baseline.txt", "main.py")
    assert run.returncode == 66
    assert "lost update of Account.savings" in run.stderr
    assert known["fingerprint"] in run.stderr


def test_a_stale_entry_is_listed_and_fails_nothing(project):
    entry = "old.py Old.method lost-update Old.value 0123456789abcdef"
    project.write("baseline.txt", f"# a comment\r\n\r\n{entry}\r\n".encode("utf-8-sig"))
    project.write("main.py", "import bank\n")
    run = project.awaitsan("run", "--baseline", "baseline.txt", "main.py")
    assert run.returncode == 0, run.stderr
    assert "Old.value" in run.stderr


def test_a_file_that_is_no_baseline_is_refused(project):
    run = project.awaitsan("run", "--baseline", "bank.py", "main.py")
    assert (run.returncode, run.stdout) == (2, "")
    assert "bank.py" in run.stderr
