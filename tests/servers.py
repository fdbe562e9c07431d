"""A Redis and a PostgreSQL of the tests' own, each on a unix socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def running(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            deadline = time.monotonic() + 60
            while not is_ready():
                assert server.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def redis_socket():
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "redis")
        with running(["redis-server", "--port", "0", "--unixsocket", path, "--save", ""], path.exists, cwd=folder):
            yield str(path)


@pytest.fixture(scope="session")
def postgres_folder():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb or os.name == "nt":
        pytest.skip("PostgreSQL is not installed, or has no unix sockets here")
    programs, user = Path(initdb).resolve().parent, "nobody" if os.geteuid() == 0 else None  # it refuses root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        create = [programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, **options)

        def is_ready():
            return not subprocess.run([programs / "pg_isready", "-h", folder], capture_output=True).returncode

        with running([programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder], is_ready, **options):
            yield folder
