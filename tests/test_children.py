"""Python child processes are watched. They keep their status, and their findings count at the top."""

import pytest


def test_a_subprocess(project):
    project.write("middle.py", "import subprocess, sys\nsys.exit(subprocess.call([sys.executable, 'main.py']))\n")
    project.write(
        "parent.py",
        """
        import subprocess, sys
        for words in (["main.py"], ["-m", "main"], ["middle.py"]):
            child = subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, text=True)
            print(child.returncode, child.stdout, end="")
        """,
    )
    run = project.awaitsan("run", "--report", "out.jsonl", "parent.py")
    assert (run.returncode, run.stdout) == (66, "0 1\n" * 3), run.stderr
    assert len({finding["origin"]["pid"] for finding in project.records("finding")}) == 3
    assert "1 finding" in run.stderr.splitlines()[-1]
    assert run.stderr.count("watched;") == 1


def test_a_race_in_the_childs_own_script_is_shown_though_its_output_is_captured(project):
    project.write("child.py", (project.root / "bank.py").read_text() + "asyncio.run(race())\nraise SystemExit(5)\n")
    project.write(
        "parent.py",
        """
        import subprocess, sys
        print(subprocess.run([sys.executable, "../child.py"], cwd="sub", capture_output=True).returncode)
        """,
    )
    (project.root / "sub").mkdir()
    run = project.awaitsan("run", "--report", "out.jsonl", "parent.py")
    assert (run.returncode, run.stdout) == (66, "5\n"), run.stderr
    assert len(project.findings()) == 1
    assert "lost update of Account.balance" in run.stderr


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_multiprocessing(project, method):
    project.write(
        "parent.py",
        (project.root / "bank.py").read_text()
        + f"""
def work():
    for _ in range(3):
        asyncio.run(race())

if __name__ == "__main__":
    import multiprocessing
    child = multiprocessing.get_context({method!r}).Process(target=work)
    child.start()
    child.join()
    print(child.exitcode)
""",
    )
    run = project.awaitsan("run", "--report=out.jsonl", "parent.py")
    assert (run.returncode, run.stdout) == (66, "0\n"), run.stderr
    assert run.stderr.count("lost update of Account.balance") == 1
    assert "1 contended" in run.stderr and "Seen 3 times" in project.awaitsan("report", "out.jsonl").stdout


def test_a_fork_inherits_neither_counts_nor_the_failing_status(project):
    project.write(
        "parent.py",
        """
        import asyncio, os, sys, bank
        asyncio.run(bank.race())
        if os.fork() == 0:
            asyncio.run(bank.race())
            sys.exit()
        print(os.wait()[1])
        """,
    )
    run = project.awaitsan("run", "--report", "out.jsonl", "parent.py")
    assert (run.returncode, run.stdout) == (66, "0\n"), run.stderr
    assert "2 times in 2 processes" in project.awaitsan("report", "out.jsonl").stdout


def test_a_childs_own_sitecustomize_still_runs(project):
    project.write("site/sitecustomize.py", "import builtins\nbuiltins.customized = True\n")
    project.write("child.py", "import main\nprint(customized)\n")
    project.write("parent.py", "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])\n")
    run = project.awaitsan("run", "parent.py", PYTHONPATH=str(project.root / "site"))
    assert (run.returncode, run.stdout) == (66, "1\nTrue\n"), run.stderr


def test_the_windows_of_a_child_with_no_finding_count(project):
    program = (project.root / "bank.py").read_text().replace("before + amount", "self.balance + 0 * before")
    project.write("child.py", program + "\nasyncio.run(race())\n")
    project.write("parent.py", "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])\n")
    run = project.awaitsan("run", "parent.py")
    assert run.returncode == 0 and run.stderr.endswith("1 suspended and 1 contended\n"), run.stderr


def test_a_child_that_is_interrupted_as_it_starts_ends_by_that_signal(project):
    project.write("hooks/tempfile.py", "import signal\nsignal.raise_signal(signal.SIGINT)\n")  # awaitsan imports it
    project.write(
        "parent.py",
        """
        import os, signal, subprocess, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        os.environ["PYTHONPATH"] += os.pathsep + "hooks"
        print(subprocess.run([sys.executable, "-c", "pass"]).returncode)
        """,
    )
    assert project.awaitsan("run", "parent.py").stdout == "-2\n"


@pytest.mark.parametrize(("words", "events"), [("'-c', 'pass'", 0), ("'quiet.py'", 0), ("'main.py'", 2)])
def test_a_sampled_child_writes_to_a_captured_stderr_only_if_it_has_a_finding(project, words, events):
    project.write("quiet.py", "import asyncio, bank\nasyncio.run(bank.Account().deposit(1))\n")
    project.write(
        "parent.py",
        f"""
        import json, subprocess, sys
        lines = subprocess.run([sys.executable, {words}], capture_output=True).stderr.splitlines()
        print(len({{json.loads(line)["event"] for line in lines}}))
        """,
    )
    run = project.awaitsan("run", "--sample-rate", "1", "parent.py")
    assert run.stdout == f"{events}\n" and "awaitsan.summary" in run.stderr
