"""The product works outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_built_wheel_finds_a_race_and_renders_the_page(project, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    site = {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path / "site") in project.python("-c", "import awaitsan; print(awaitsan.__file__)", **site).stdout
    assert project.awaitsan("run", "--report", "out.jsonl", "main.py", **site).returncode == 66
    assert "Account.balance" in project.awaitsan("report", "out.jsonl", "--format", "html", **site).stdout
    assert (tmp_path / "site/awaitsan/py.typed").exists()
