"""The product works outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_wheel_built_with_no_compiler_finds_a_race_and_renders_the_page(project, tmp_path):
    source = tmp_path / "source"
    skipped = shutil.ignore_patterns(".*", "build", "tests", "*.so", "*.pyd", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=skipped)
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    environment = project.environment(CC="false", REQUIRE_COMPILED_BUILD="")
    subprocess.run([sys.executable, "-c", build], cwd=source, env=environment, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    site = {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path / "site") in project.python("-c", "import awaitsan; print(awaitsan.__file__)", **site).stdout
    run = project.awaitsan("run", "--report", "out.jsonl", "main.py", **site)
    assert (run.returncode, run.stderr.count("compiled part is missing")) == (66, 1)
    assert "Account.balance" in project.awaitsan("report", "out.jsonl", "--format", "html", **site).stdout
    assert (tmp_path / "site/awaitsan/py.typed").exists()
