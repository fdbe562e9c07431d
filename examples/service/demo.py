"""Start the shop on loopback, put it under load, and report the races found in its log."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import load


def serve_under_load(log):
    # The socket listens before the server starts, so the first request simply waits for it.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = subprocess.Popen(
            [sys.executable, "-u", "-m", "uvicorn", "app:app", "--fd", str(listener.fileno()), "--log-level=warning"],
            cwd=Path(__file__).parent,
            pass_fds=[listener.fileno()],
            stdout=log,
        )
    try:
        print(f"serving on http://127.0.0.1:{port}", flush=True)
        load.run(port)
    finally:
        server.terminate()
        server.wait()


def main():
    with tempfile.NamedTemporaryFile(prefix="shop-", suffix=".log") as log:
        serve_under_load(log)
        print("\n$ awaitsan report shop.log\n", flush=True)
        return subprocess.call([sys.executable, "-m", "awaitsan", "report", log.name])


if __name__ == "__main__":
    sys.exit(main())
