"""SIGTERM kills a watched process wherever it would kill a plain one."""

import os
import signal

import pytest

from awaitsan.watching.native import IS_COMPILED

pytestmark = pytest.mark.skipif(os.name == "nt", reason="SIGTERM cannot be caught there")
needs_the_deadline = pytest.mark.skipif(not IS_COMPILED, reason="only the compiled part can set one")

OPENING = """
import asyncio, itertools, multiprocessing, os, signal, subprocess, threading, time
asyncio.run(asyncio.sleep(0))
"""

FORKS = """
def fork():
    endings = set()
    for _ in range(20):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(0.3,))
        child.start()
        child.terminate()
        child.join()
        endings.add(child.exitcode)
    print(endings, signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""


@pytest.mark.parametrize(
    "start",
    [
        "fork()",
        "thread = threading.Thread(target=fork); thread.start(); thread.join()",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]); os.fork() or os._exit(0)\n"
        "print(signal.pthread_sigmask(signal.SIG_BLOCK, []))",
    ],
    ids=["in the main thread", "in another", "with the signal blocked"],
)
def test_a_fork_keeps_its_signal_and_its_mask(project, start):
    project.write("main.py", OPENING + FORKS + start)
    plain, watched = project.python("main.py"), project.awaitsan("run", "main.py")
    assert plain.stdout and watched.stdout == plain.stdout, watched.stderr


@needs_the_deadline
@pytest.mark.parametrize("before", ["", "signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, print))"])
def test_a_signal_that_misses_the_wait_still_ends_it(project, before):
    to_the_thread = "threading.Timer(0.2, signal.raise_signal, [signal.SIGTERM]).start()"
    project.write("main.py", f"{OPENING}{before}\n{to_the_thread}\nthreading.Event().wait()")
    run = project.awaitsan("run", "main.py")
    assert run.returncode == -signal.SIGTERM and "no findings" in run.stderr


@needs_the_deadline
def test_a_call_that_never_returns_is_killed(project):
    sender = "subprocess.Popen(['sh', '-c', f'sleep 0.5; kill {os.getpid()}'])"
    project.write("main.py", f"{OPENING}{sender}\nsum(itertools.repeat(0))")
    assert project.awaitsan("run", "main.py").returncode == -signal.SIGTERM
