import os
import pty
import subprocess
import sys
import tracemalloc

from awaitsan.report.merge import Merger
from awaitsan.report.reader import Source


def peak_memory(path):
    tracemalloc.start()
    try:
        merger = Merger()
        merger.read(Source(str(path)))
        assert len(merger.findings()) == 1
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_ten_times_the_lines_take_the_same_memory(project):
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    records = (project.root / "out.jsonl").read_bytes()
    short, long = (project.write(f"{times}.jsonl", records * times) for times in (300, 3000))
    # The allowance is for the interpreter's free lists, and is a small part of the input.
    assert peak_memory(long) < peak_memory(short) + 400_000 < long.stat().st_size / 10


def test_a_terminal_sees_progress_while_input_keeps_coming(project):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [sys.executable, "-m", "awaitsan", "report", "-"]
    shown = b""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        for _ in range(100_000):
            process.stdin.write(b"another program's line\n" * 1000)
            try:
                shown += os.read(ours, 4096)
                break
            except BlockingIOError:
                pass
    os.close(ours)
    os.close(theirs)
    assert b"lines read" in shown
