import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("comparing")

# A fault inside the sanitizer is normally swallowed. In these tests it ends the process with status 70.
FATAL_FAULTS = {"_AWAITSAN_FAULTS_ARE_FATAL": "1"}

BANK = """\
import asyncio


class Account:
    def __init__(self):
        self.balance = 0

    async def deposit(self, amount):
        before = self.balance
        await asyncio.sleep(0)
        self.balance = before + amount


async def race():
    account = Account()
    await asyncio.gather(account.deposit(1), account.deposit(1))
    return account.balance
"""


class Project:
    """A user's folder, with a racy `bank.py` and a `main.py` that runs it."""

    def __init__(self, root):
        self.root = root
        self.write("bank.py", BANK)
        self.write("main.py", "import asyncio\nimport bank\n\nprint(asyncio.run(bank.race()))\n")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def environment(self, **extra):
        dropped = ("PYTHON", "PYTEST", "AWAITSAN", "_AWAITSAN", "COV_", "COVERAGE", "NO_COLOR")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return kept | FATAL_FAULTS | {"PATH": path} | extra

    def python(self, *words, stdin=None, **env):
        return subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=self.root,
            env=self.environment(**env),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def awaitsan(self, *words, **options):
        return self.python("-m", "awaitsan", *words, **options)

    def watch(self, source, *options):
        """Runs a program, which has to end well and to have been watched. Returns what it prints."""
        self.write("app.py", source)
        run = self.awaitsan("run", "--exit-zero", "--report", "out.jsonl", *options, "app.py")
        assert run.returncode == 0, run.stderr
        assert self.records("summary")[-1]["functions_run"] > 0
        return run.stdout

    def records(self, kind, name="out.jsonl"):
        path = self.root / name
        lines = path.read_text().splitlines() if path.exists() else []
        return [record for record in map(json.loads, lines) if record["type"] == kind]

    def findings(self, name="out.jsonl"):
        """The last record of each fingerprint."""
        return list({record["fingerprint"]: record for record in self.records("finding", name)}.values())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a prøject")
