"""`awaitsan report`, over the records of real runs."""

import gzip
import json
import re
from pathlib import Path

import duckdb
import pytest
from conftest import Project

DOCS = Path(__file__).parent.parent / "docs"
COUNTS = [("Account.balance", 6, 2), ("Account.savings", 2, 2)]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """What two processes wrote, each losing `savings` once and `balance` three times. Their source is gone."""
    project = Project(tmp_path_factory.mktemp("fleet"))
    project.write("my lib/vault.py", (project.root / "bank.py").read_text().replace("balance", "savings"))
    project.write(
        "main.py",
        """
        import asyncio, sys
        sys.path.append("my lib")
        import bank, vault
        for module in (vault, bank, bank, bank):
            asyncio.run(module.race())
        """,
    )
    for _ in range(2):
        assert project.awaitsan("run", "--report", "out.jsonl", "main.py").returncode == 66
    for path in project.root.rglob("*.py"):
        path.unlink()
    return (project.root / "out.jsonl").read_text()


def counts(run):
    assert run.returncode == 0, run.stderr
    return [(finding["state"], finding["count"], finding["processes"]) for finding in json.loads(run.stdout)]


def report(project, log, form):
    run = project.awaitsan("report", "-", "--format", form, stdin=log)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def test_text(project, log):
    text = report(project, log, "text")
    assert text.index("lost update of Account.balance") < text.index("lost update of Account.savings")
    assert "before = self.balance" in text
    assert re.search(r"Seen 6 times in 2 processes, .*20\d\d-", text)
    assert "2 findings from 2 processes" in text


def test_copies_in_any_order_are_not_counted_twice(project, log):
    project.write("a.jsonl", "".join(reversed(log.splitlines(keepends=True))))
    project.write("b.jsonl.gz", gzip.compress(log.encode()))
    run = project.awaitsan("report", "a.jsonl", "b.jsonl.gz", "-", "--format", "json", stdin=log)
    assert counts(run) == COUNTS
    assert all(finding["first_seen"] < finding["last_seen"] for finding in json.loads(run.stdout))


def test_a_mixed_gzipped_log(project, log):
    noise = ["", "GET / 200", '{"event": "hello", "type": "finding"}', '{"schema": "public"}', "[1]", "set {1, 2}"]
    lines = log.splitlines()
    mixed = [lines[0], *noise, *(f"2025-01-01T00:00:00Z web {{pod-1}} | {line}" for line in lines[1:])]
    project.write("rotated.log.1", gzip.compress("\r\n".join(mixed).encode("utf-8-sig") + b"\r\n\xff\xfe\r\n"))
    run = project.awaitsan("report", "rotated.log.1", "--format", "json")
    assert (counts(run), run.stderr) == (COUNTS, "")


def test_damaged_lines_are_skipped_and_counted(project, log):
    finding = next(line for line in log.splitlines() if json.loads(line)["type"] == "finding")
    oversized = json.dumps(json.loads(finding) | {"fingerprint": "0" * 16, "state": "x" * 20_000_000})
    hollow = json.dumps({"schema": 1, "type": "finding", "first": 3})
    project.write("damaged.log", f"{finding[:300]}\n{oversized}\n{hollow}\n{log}")
    run = project.awaitsan("report", "damaged.log", "--format", "json")
    assert counts(run) == COUNTS
    assert "damaged.log" in run.stderr
    assert sum(map(int, re.findall(r"\d+", run.stderr))) == 3, run.stderr


def test_a_truncated_gzip_gives_what_it_holds(project, log):
    project.write("cut.gz", gzip.compress(log.encode())[:-8])
    run = project.awaitsan("report", "cut.gz", "--format", "json")
    assert counts(run) == COUNTS
    assert "cut.gz" in run.stderr


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["newer.jsonl"], "schema"),
        (["missing.jsonl"], "missing.jsonl"),
        (["a.jsonl", "--output", "bank.py/x"], "bank.py/x"),
    ],
)
def test_refusals(project, log, words, named):
    project.write("a.jsonl", log)
    project.write("newer.jsonl", log.replace('"schema": 1', '"schema": 2'))
    run = project.awaitsan("report", *words)
    assert (run.returncode, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert named in line


def test_no_records_differs_from_no_findings(project):
    run = project.awaitsan("report", "-", stdin="GET / 200\n")
    assert re.search(r"no (awaitsan )?records|0 processes", run.stdout + run.stderr)


def test_baseline(project, log):
    lines = [line for line in report(project, log, "baseline").splitlines() if not line.startswith("#")]
    assert [line.rsplit(" ", 1)[0] for line in lines] == [
        "bank.py Account.deposit lost-update Account.balance",
        "my lib/vault.py Account.deposit lost-update Account.savings",
    ]


def test_sarif_meets_githubs_requirements(project, log):
    sarif = json.loads(report(project, log, "sarif"))
    assert sarif["version"] == "2.1.0"
    assert "sarif" in sarif["$schema"]
    [run] = sarif["runs"]
    driver = run["tool"]["driver"]
    assert driver["name"] == "awaitsan"
    for rule in driver["rules"]:
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription", "help"))

    for result, uri in zip(run["results"], ["bank.py", "my%20lib/vault.py"], strict=True):
        assert result["ruleId"] == driver["rules"][result["ruleIndex"]]["id"] == "lost-update"
        assert "Account." in result["message"]["text"]
        assert list(result["partialFingerprints"]) == ["awaitsan/v1"]
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"]["uri"] == uri
        assert place["region"].keys() >= {"startLine", "startColumn", "endLine", "endColumn"}
        assert place["region"]["startLine"] == 11
        [flow] = result["codeFlows"]
        order = [[step["executionOrder"] for step in thread["locations"]] for thread in flow["threadFlows"]]
        assert order == [[1, 2, 4], [3]]


def test_the_documented_duckdb_query(project, log, monkeypatch):
    [query] = re.findall(r"```sql\n(.*?)```", (DOCS / "reports.md").read_text(), re.DOTALL)
    project.write("logs/a.jsonl", log)
    monkeypatch.chdir(project.root)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        result = database.sql(query)
        assert result.columns == ["fingerprint", "kind", "state", "occurrences", "processes"]
        assert [row[1:] for row in result.fetchall()] == [("lost-update", *row) for row in COUNTS]
