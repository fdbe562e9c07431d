"""`awaitsan run`, as seen from a shell."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys

import pytest

RACE = "import asyncio\nimport bank\n\nasyncio.run(bank.race())\n"
HEADLINE = "lost update of Account.balance"


def without_own_lines(stderr):
    return [line for line in stderr.splitlines() if not line.startswith("awaitsan:")]


def test_a_race_is_shown_recorded_and_failed(project):
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert (run.returncode, run.stdout) == (66, "1\n")
    assert HEADLINE in run.stderr
    assert re.search(r"reads 0 +bank.py:9 in Account.deposit +before = self.balance", run.stderr)
    assert re.search(r"is suspended +bank.py:10 +await asyncio.sleep\(0\)", run.stderr)
    assert "created at bank.py:16" in run.stderr
    assert "\x1b" not in run.stderr
    assert re.search(r"1 finding; 2 modules watched; of 1 window, 1 ran, 1 suspended and 1 contended\n$", run.stderr)

    [finding] = project.findings()
    assert (finding["schema"], finding["kind"], finding["evidence"]) == (1, "lost-update", "observed")
    first, other, then = finding["first"], finding["other"], finding["then"]
    assert [(step["op"], step["line"]) for step in (first, other, then)] == [("read", 9), ("write", 11), ("write", 11)]
    assert first["task"]["id"] == then["task"]["id"] != other["task"]["id"]
    assert (first["file"], first["function"]) == (str(project.root / "bank.py"), "Account.deposit")
    summary = project.records("summary")[-1]
    assert sorted(summary["modules"]) == ["__main__", "bank"]
    assert summary["counts"] == {finding["fingerprint"]: 1}


def test_a_run_without_overlap_says_that_it_proves_little(project):
    project.write("main.py", "import asyncio, bank\nasyncio.run(bank.Account().deposit(1))\n")
    run = project.awaitsan("run", "main.py")
    assert run.returncode == 0
    [line] = [line for line in run.stderr.splitlines() if "compiled part is missing" not in line]
    assert "proves little" in line


@pytest.mark.parametrize("target", [["sub/show.py"], ["-m", "sub.show"]], ids=["script", "module"])
def test_the_program_starts_as_under_python(project, target):
    project.write(
        "sub/show.py",
        """
        import sys
        print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name, input())
        print(sys.modules["__main__"].__dict__ is globals())
        """,
    )
    words = [*target, "--strict", "-m", "--", "a b"]
    run = project.awaitsan("run", *words, stdin="typed\n")
    assert (run.returncode, run.stdout) == (0, project.python(*words, stdin="typed\n").stdout)


def test_a_module_is_watched(project):
    assert project.awaitsan("run", "-m", "main").returncode == 66


def test_a_command_on_path_is_watched(project, tmp_path):
    command = tmp_path / "bin" / "teller"
    command.parent.mkdir()
    command.write_text(f"#!{sys.executable}\nimport sys\nsys.path.insert(0, '')\n{RACE}print(sys.argv[1:])\n")
    command.chmod(0o755)
    run = project.awaitsan("run", "teller", "--flag", PATH=str(command.parent))
    assert (run.returncode, run.stdout) == (66, "['--flag']\n"), run.stderr


@pytest.mark.parametrize(
    ("options", "ending", "status"),
    [([], "raise SystemExit(3)", 3), ([], "raise SystemExit(0)", 66), (["--exit-zero"], "", 0)],
)
def test_exit_status(project, options, ending, status):
    project.write("main.py", RACE + ending)
    run = project.awaitsan("run", *options, "main.py")
    assert run.returncode == status
    assert HEADLINE in run.stderr


@pytest.mark.parametrize(
    "files",
    [
        {
            "main.py": "import asyncio, crash\nasyncio.run(crash.update({'a': 1}))\n",
            "crash.py": """
                import asyncio

                async def update(table):
                    before = table["a"]
                    await asyncio.sleep(0)
                    table["a"] = before + table["b"]
                """,
        },
        {"main.py": "def broken(:\n"},
        {"main.py": "import broken\n", "broken.py": "x = (1,\n"},
        {"main.py": "raise KeyboardInterrupt\n"},
    ],
    ids=["crash", "syntax error", "syntax error in an import", "interrupt"],
)
def test_a_failure_looks_as_under_python(project, files):
    for name, source in files.items():
        project.write(name, source)
    plain, watched = project.python("main.py"), project.awaitsan("run", "main.py")
    assert watched.returncode == plain.returncode != 0
    assert without_own_lines(watched.stderr) == plain.stderr.splitlines()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["missing.py"], "missing.py"),
        (["-m", "missing"], "missing"),
        ([], "script"),
        (["--colour", "main.py"], "--colour"),
        (["--sample-rate", "2", "main.py"], "rate"),
        (["--report", "main.py/out.jsonl", "main.py"], "out.jsonl"),
        (["--baseline", "missing.txt", "main.py"], "missing.txt"),
    ],
)
def test_a_usage_error_is_one_line_before_the_program_starts(project, words, named):
    run = project.awaitsan("run", *words)
    assert (run.returncode, run.stdout) == (2, ""), run.stderr
    [line] = run.stderr.splitlines()
    assert named in line.lower()


def test_scope_options(project, tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "vendor.py").write_bytes((project.root / "bank.py").read_bytes())
    project.write("main.py", RACE + "import vendor\nasyncio.run(vendor.race())\n")
    path = str(tmp_path / "library")
    run = project.awaitsan("run", "--exclude", "bank", "--include", "misspelt", "main.py", PYTHONPATH=path)
    assert run.returncode == 0, run.stderr
    assert "misspelt" in run.stderr

    run = project.awaitsan("run", "--exclude", "bank.py", "--include", "vendor", "main.py", PYTHONPATH=path)
    assert run.returncode == 66
    assert "vendor.py:9" in run.stderr
    assert "bank.py:9" not in run.stderr


def test_source_in_any_encoding_and_layout(project):
    source = (project.root / "bank.py").read_text().replace("before", "café")
    variants = {
        "bom": source.encode("utf-8-sig"),
        "crlf": source.replace("\n", "\r\n").encode(),
        "tabs": source.replace("    ", "\t").encode(),
        "latin": f"# coding: latin-1\n{source}".encode("latin-1"),
    }
    for name, content in variants.items():
        project.write(f"{name}.py", content.replace(b"balance", name.encode()))
    lines = [f"import asyncio, {name}; asyncio.run({name}.race())\r\n" for name in variants]
    project.write("main.py", "".join(lines).encode("utf-8-sig"))
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert run.returncode == 66, run.stderr
    assert [found["first"]["source"] for found in project.findings()] == [f"café = self.{name}" for name in variants]


def test_generated_files_run_unwatched_and_are_named(project):
    project.write(
        "huge.py", "async def f(o):\n    await o\n" + "    o.x = o.y + 1  # generated, not written\n" * 60_000
    )
    project.write("deep.py", "async def f(o):\n    await o\n    o.x = " + " + ".join(["o.x"] * 900) + "\n")
    project.write("main.py", "import huge, deep\n" + RACE)
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert run.returncode == 66, run.stderr
    skipped = project.records("summary")[-1]["skipped"]
    assert skipped.keys() == {"huge", "deep"}
    assert "large" in skipped["huge"]
    assert "huge" in run.stderr
    assert "deep" in run.stderr.replace("deeply", "")


def test_a_deep_expression_does_not_overflow_the_small_stack_of_an_importing_thread(project):
    terms = 800 if sys.version_info < (3, 14) else 400  # later compilers refuse more on such a stack
    project.write("deep.py", "def total(a):\n    return " + " + ".join(["a.real"] * terms))
    printed = project.watch("""
        import threading

        def load():
            import deep
            print(deep.total(1))

        threading.stack_size(256 * 1024)
        threading.Thread(target=load).start()
    """)
    assert printed == f"{terms}\n"


def test_the_cache_is_reused_refreshed_and_private(project):
    def cached():
        return {path: path.stat().st_mtime_ns for path in project.root.glob("__pycache__/bank*awaitsan*")}

    assert project.awaitsan("run", "main.py").returncode == 66
    before = cached()
    assert before
    assert project.awaitsan("run", "main.py").returncode == 66
    assert cached() == before

    plain = project.python("-c", RACE + "import sys; print('awaitsan' in sys.modules)")
    assert (plain.stdout, plain.stderr) == ("False\n", "")

    for path in before:
        path.write_bytes(path.read_bytes()[:100])
    assert project.awaitsan("run", "main.py").returncode == 66

    project.write("bank.py", (project.root / "bank.py").read_text().replace("before + amount", "amount"))
    assert project.awaitsan("run", "main.py").returncode == 0


def test_an_unwritable_cache_is_no_error(project):
    project.write("__pycache__", "a file, so that even root cannot write below it")
    run = project.awaitsan("run", "main.py")
    assert (run.returncode, run.stdout) == (66, "1\n")
    assert "__pycache__" not in run.stderr


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(project, env, coloured):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "awaitsan", "run", "main.py"]
    shown = b""
    with subprocess.Popen(command, cwd=project.root, env=project.environment(TERM="xterm", **env), stderr=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"Account.balance" in shown
    assert (b"\x1b[" in shown) == coloured


def test_the_ignore_comment(project):
    source = (project.root / "bank.py").read_text()
    comments = {
        "on_first": ("= self.balance", "lost-update"),
        "on_then": ("+ amount", "lost-update"),
        "other_kind": ("+ amount", "check-then-act"),
        "on_await": ("sleep(0)", "lost-update"),
    }
    for name, (end, kind) in comments.items():
        project.write(f"{name}.py", source.replace(end, f"{end}  # awaitsan: ignore[{kind}]").replace("balance", name))
    project.write("main.py", "".join(f"import asyncio, {name}; asyncio.run({name}.race())\n" for name in comments))
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert [finding["state"] for finding in project.findings()] == ["Account.other_kind", "Account.on_await"]


def test_one_bug_is_one_finding_with_a_stable_fingerprint(project):
    project.write("main.py", RACE * 5)
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py")
    assert run.stderr.count(HEADLINE) == 1
    # Baselines in users' repositories hold these values: this one must never change.
    assert project.records("summary")[-1]["counts"] == {"83e29eeb2f1d5bf6": 5}

    project.write("bank.py", "# Lines\n# added above.\n" + (project.root / "bank.py").read_text())
    project.root = project.root.rename(project.root.with_name("elsewhere"))
    project.awaitsan("run", "--report", "moved.jsonl", "main.py")
    [moved] = project.findings("moved.jsonl")
    assert (moved["fingerprint"], moved["first"]["line"]) == ("83e29eeb2f1d5bf6", 11)


def test_a_finding_is_on_disk_before_the_process_is_killed(project):
    project.write("main.py", RACE + "import os, signal\nos.kill(os.getpid(), signal.SIGKILL)\n")
    project.write("out.jsonl", json.dumps({"type": "earlier"}) + "\n")
    assert project.awaitsan("run", "--report", "out.jsonl", "main.py").returncode != 0
    assert len(project.findings()) == len(project.records("earlier")) == 1


def test_a_finding_that_a_test_runner_captured_is_shown_at_the_end(project):
    project.write("test_bank.py", "import asyncio, bank\n\ndef test_it():\n    asyncio.run(bank.race())\n")
    run = project.awaitsan("run", "-m", "pytest", "-q", "-W", "error", "-p", "no:asyncio", "test_bank.py")
    assert run.returncode == 66, run.stdout + run.stderr
    assert run.stderr.count(HEADLINE) == 1


TRIO_RACE = """
import trio

class Box:
    n = 0

async def bump(box):
    n = box.n
    await trio.sleep(0)
    box.n = n + 1

async def main(box):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(bump, box)
        nursery.start_soon(bump, box)

trio.run(main, Box())
"""


@pytest.mark.parametrize("options", [["--include", "trio"], ["--predict"]], ids=["trio watched", "predict"])
def test_trio_tasks_and_their_creators_are_known(project, options):
    project.write("main.py", TRIO_RACE)
    project.awaitsan("run", *options, "--report", "out.jsonl", "main.py")
    [finding] = project.findings()
    for role in ("first", "other"):
        assert "main" in [frame["function"] for frame in finding[role]["task"]["created"]]


def test_a_misspelt_kind_in_an_ignore_comment_is_named(project):
    source = (project.root / "bank.py").read_text()
    project.write("bank.py", source.replace("+ amount", "+ amount  # awaitsan: ignore[lost_update]"))
    run = project.awaitsan("run", "main.py")
    assert run.returncode == 66
    assert run.stderr.count("bank.py:11: there is no kind 'lost_update' to ignore. This finding is lost-update.") == 1
